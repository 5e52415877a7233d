"""The count of a kernel's instructions includes every trip of a loop, or refuses the kernel."""

import pytest

from benchmarks.machine_code import Uncountable, instructions


def listing(*lines):
    """Lays out labels and instructions as `nvdisasm` does, with its closing jump to itself."""
    lines = *lines, "EXIT", ".end:", "BRA `(.end)", "NOP"
    return "\n".join(line if line[0] == "." else f"    /*00a0*/    {line} ;" for line in lines)


def loop(start, *body, step="VIADD R2, R2, 0x3", test="ISETP.GE.U32.AND P0, PT, R2, 0xc, PT"):
    return start, ".loop:", *body, step, test, "@!P0 BRA `(.loop)"


def test_straight_code_counts_once_with_the_branches_that_it_may_skip():
    assert instructions(listing("@P1 BRA `(.on)", "FADD R1, R1, R3", ".on:")) == 4


@pytest.mark.parametrize(
    ("start", "trips"),
    [
        ("MOV R2, RZ", 4),
        ("IMAD.MOV.U32 R2, RZ, RZ, -0x3", 5),
        ("CS2R R1, SRZ", 4),
        ("HFMA2.MMA R2, -RZ, RZ, 0, 3.5762786865234375e-07", 2),  # 6, as a half-precision float
    ],
)
def test_a_loop_counts_once_for_each_trip(start, trips):
    assert instructions(listing(*loop(start, "STG.E desc[UR4][R2.64], R2"))) == 3 + 4 * trips


def test_a_signed_count_down_in_a_warps_own_registers():
    lines = "UMOV UR4, 0x2", ".loop:", "UIADD3 UR4, UR4, -0x1, URZ"
    lines += "UISETP.GE.AND UP0, UPT, UR4, URZ, UPT", "PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0"
    assert instructions(listing(*lines, "@P0 BRA `(.loop)")) == 3 + 4 * 3


def test_nested_loops_multiply():
    inner = "MOV R5, RZ", ".inner:", "IADD3 R5, R5, 0x1, RZ", "ISETP.NE.AND P1, PT, R5, 0xa, PT"
    code = loop("MOV R2, RZ", *inner, "@P1 BRA `(.inner)")
    assert instructions(listing(*code)) == 3 + 4 * (4 + 3 * 10)


def test_an_atomic_update_counts_as_succeeding_at_once():
    update = "ATOMG.E.CAS.STRONG.SYS PT, R8, [R4], R9, R7"
    retried = ".again:", update, "@P1 BRA `(.again)"
    assert instructions(listing(*retried)) == 4
    assert instructions(listing(*loop("MOV R2, RZ", *retried))) == 3 + 4 * 5


@pytest.mark.parametrize(
    "code",
    [
        loop("S2R R2, SR_TID.X"),
        loop("MOV R2, RZ", "LDG.E R2, desc[UR4][R6.64]"),
        loop("MOV R2, RZ", "LDG.E.128 R0, desc[UR4][R6.64]"),
        loop("MOV R2, RZ", step="@P3 VIADD R2, R2, 0x3"),
        loop("MOV R2, RZ", test="FSETP.GE.AND P0, PT, R7, 1, PT"),
        loop("MOV R2, RZ", "@P1 BRA `(.on)", "VIADD R2, R2, 0x9", ".on:"),
        loop("MOV R2, RZ", "CALL.REL.NOINC `(.divide)"),
        (*loop("MOV R2, RZ")[:-1], "R2P PR, R7, 0x7f", "@!P0 BRA `(.loop)"),
        (".loop:", "@P0 BRX R4 -0x20"),
        (".loop:", "@P0 EXIT", "BRA `(.loop)"),
    ],
)
def test_a_loop_whose_trips_are_not_known_is_refused(code):
    with pytest.raises(Uncountable, match="not known"):
        instructions(listing(*code))
