"""Counts the instructions that one thread of an NVIDIA kernel issues, with every trip of its loops.

The count follows the listing from top to bottom. It takes no forward branch, so it includes code
that some threads skip. To follow a loop, it tracks the registers that hold known integers, as XLA's
loop counters do. If that does not tell when a loop ends, it refuses the kernel.
"""

import collections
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
        """The registers that it may write: its first operand, and predicates among the next two.

        If the first is a predicate, the result is in the second.
        """
        if self.name == "R2P":
            return {f"P{number}" for number in range(7)}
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
    if name == "HFMA2" and sources[:2] == ["-RZ", "RZ"] and len(sources) == 4:
        # This loads a constant, as `-0 * 0` plus a pair of half-precision floats.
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


def _parsed(listing):
    """Returns the instructions, and for each branch the position that it jumps to."""
    code, labels = [], {}
    for label, guard, opcode, rest in _LINE.findall(listing):
        name, *modifiers = opcode.removeprefix("U").split(".")
        operands = [each.strip(" `()").removesuffix(".reuse") for each in rest.split(",")]
        if label:
            labels[label] = len(code)
        elif name in ("BRX", "BRXU", "JMP", "JMX"):
            raise Uncountable(f"the target of a {name} is not known")
        elif name != "NOP":
            code.append(_Instruction(guard or "PT", name, modifiers, operands))
    branches = (pair for pair in enumerate(code) if pair[1].name == "BRA")
    return code, {position: labels[branch.operands[-1]] for position, branch in branches}


def _repeats(code, jumps, end, known):
    """Returns whether the loop that closes at position `end` takes another trip."""
    branch, body = code[end], code[jumps[end] : end]
    is_innermost = not any(jumps[end] <= jumps[each] < each < end for each in jumps)
    if is_innermost and any("CAS" in each.modifiers for each in body):
        return False  # an atomic update is tried again only if another thread got there first
    # A further operand would be a second condition, and a subroutine is counted only once.
    is_plain = len(branch.operands) == 1 and all(each.name != "CALL" for each in body)
    if not is_plain or branch.guard.lstrip("!") not in known.keys() - _CONSTANTS.keys():
        raise Uncountable(f"the trips of a loop of {len(body)} instructions are not known")
    return _value(branch.guard, known)


def instructions(listing):
    """Returns how many instructions one thread issues. `listing` is one kernel from `nvdisasm`."""
    (code, jumps), known, position, count = _parsed(listing), dict(_CONSTANTS), 0, 0
    before_jumps = collections.defaultdict(list)  # by the position that they jump forward to
    while position < len(code):
        for other in before_jumps.pop(position, []):  # a thread may have skipped some writes
            known = dict(known.items() & other.items())
        target, following = jumps.get(position, position), position + 1
        if target > position:
            before_jumps[target].append(dict(known))
        elif target == position:
            _execute(code[position], known)
        elif _repeats(code, jumps, position, known):
            following = target
        position, count = following, count + 1
    return count
