"""Counts the instructions that one thread of an NVIDIA kernel issues, with every trip of its loops.

The count follows the listing from top to bottom. It takes no forward branch, so it includes code
that some threads skip. To follow a loop, it tracks the registers that hold known integers, as XLA's
loop counters do. If that does not tell when a loop ends, it refuses the kernel.
"""

import operator
import re
import struct
from typing import NamedTuple

_LINE = re.compile(r"^(?:(\S+):|\s+/\*\w+\*/\s+(?:@(\S+) )?([A-Z][\w.]*)(.*?);)", re.MULTILINE)
_CONSTANTS = {"RZ": 0, "URZ": 0, "SRZ": 0, "PT": True, "UPT": True}
_LOGIC = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


class Uncountable(Exception):
    """The program does work that a count of its instructions would miss."""


class _Instruction(NamedTuple):
    guard: str  # the predicate that it runs under
    name: str  # without the U that marks an instruction for a whole warp
    modifiers: list[str]
    operands: list[str]

    @property
    def targets(self):
        """The registers that it may write. Predicates come first, or just after the result."""
        leading = self.operands[: 2 if re.fullmatch(r"U?P\w", self.operands[0]) else 1]
        targets = {*leading, *(each for each in self.operands[1:3] if re.fullmatch(r"U?P\d", each))}
        is_pair = self.name == "CS2R" or {"64", "WIDE"} & {*self.modifiers}
        width = 4 if "128" in self.modifiers else 2 if is_pair else 1
        if "SETP" in self.name:  # its second operand is a predicate, never a register
            return targets - {*_CONSTANTS}
        if register := re.fullmatch(r"(U?R)(\d+)", leading[-1]):
            targets |= {f"{register[1]}{int(register[2]) + n}" for n in range(width)}
        return targets - {*_CONSTANTS}


def _value(operand, known):
    """Returns what `operand` holds, or raises `KeyError` if that is not known."""
    if operand.startswith("!"):
        return not known[operand[1:]]
    if operand.startswith("-"):
        return -_value(operand[1:], known) % 2**32
    return int(operand, 16) if operand.startswith("0x") else known[operand]


def _results(instruction, known):
    """Returns what an instruction writes, by register, or raises `KeyError` if that is unknown."""
    _, name, modifiers, (target, *sources) = instruction
    if name == "CS2R":
        return dict.fromkeys(instruction.targets, _value(sources[0], known))
    if name == "MOV" or "MOV" in modifiers:
        return {target: _value(sources[-1], known)}
    if name == "HFMA2" and sources[:2] == ["-RZ", "RZ"] and len(sources) == 4:  # also a move
        return {target: int.from_bytes(struct.pack(">2e", *map(float, sources[2:])))}
    if name in ("IADD3", "VIADD") and not modifiers:  # a predicate here only receives the carry
        return {target: sum(_value(each, known) for each in sources if "P" not in each) % 2**32}
    if name == "ISETP" and "EX" not in modifiers:
        *numbers, other = (_value(each, known) for each in sources[1:])
        if "U32" not in modifiers:
            numbers = [number - 2**32 * (number >= 2**31) for number in numbers]
        holds = getattr(operator, modifiers[0].lower())(*numbers)
        return {target: _LOGIC[modifiers[-1]](holds, other)}
    if name == "PLOP3":  # a truth table of three predicates
        a, b, c, table = (_value(each, known) for each in sources[1:5])
        return {target: bool(table >> (4 * a + 2 * b + c) & 1)}
    raise KeyError(name)


def _execute(instruction, known):
    """Updates `known`, forgetting whatever the instruction may write that cannot be worked out."""
    try:
        if not _value(instruction.guard, known):
            return
        learned = _results(instruction, known)
    except (KeyError, ValueError):
        learned = {}
    for target in instruction.targets:
        known.pop(target, None)
    known.update({target: learned[target] for target in learned.keys() - _CONSTANTS.keys()})


def instructions(listing):
    """Returns how many instructions one thread issues. `listing` is one kernel from `nvdisasm`."""
    code, labels = [], {}
    for label, guard, opcode, rest in _LINE.findall(listing):
        name, *modifiers = opcode.removeprefix("U").split(".")
        operands = [each.strip(" `()").removesuffix(".reuse") for each in rest.split(",")]
        if label:
            labels[label] = len(code)
        elif name != "NOP":
            code.append(_Instruction(guard or "PT", name, modifiers, operands))
    known, position, count = dict(_CONSTANTS), 0, 0
    while position < len(code):
        instruction = code[position]
        start = labels[instruction.operands[-1]] if instruction.name == "BRA" else position
        loop = code[start:position]
        position, count = position + 1, count + 1
        if not loop:
            _execute(instruction, known)
        # An atomic update is tried again only if another thread got there first.
        elif not any("CAS" in each.modifiers for each in loop):
            is_counted = instruction.guard.lstrip("!") in known.keys() - _CONSTANTS.keys()
            if not is_counted or len(instruction.operands) > 1:
                raise Uncountable(f"the trips of a loop of {len(loop)} instructions are not known")
            position = start if _value(instruction.guard, known) else position
    return count
