"""Reads the PTX that NVRTC writes into variables, functions and statements."""

import re
from dataclasses import dataclass, field

_IGNORED = re.compile(r"//.*|^\s*\.(version|target|address_size|file|loc|pragma)\b.*", re.MULTILINE)
_FUNCTION = re.compile(
    r"""\s* (?P<linkage>(?:\.(?:visible|weak|extern)\s+)*) \.(?P<kind>entry|func)
        \s* (?:\((?P<result>[^)]*)\))? \s* (?P<name>[\w$]+) \s* (?:\((?P<parameters>[^)]*)\))?
        [^{;]* (?P<end>[{;])""",
    re.VERBOSE,
)
_VARIABLE = re.compile(
    r"""\.(?P<space>shared|global|const|local|param) \s+ (?:\.align\ \d+\ )? \.[a-z](?P<bits>\d+)
        \s+ (?:\.ptr\s+ (?:\.\w+\s+)*? \.align\ \d+\ )? (?P<name>[\w$]+) (?:\[(?P<count>\d*)\])?
        (?:\s*=\s* \{?(?P<values>[^}]*))?""",
    re.VERBOSE,
)
_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)")
_INSTRUCTION = re.compile(r"(?:@(?P<guard>\S+)\s+)?(?P<opcode>[\w.:]+)\s*(?P<operands>.*)", re.DOTALL)
_OPERAND = re.compile(r"\s*(\{[^}]*\}|\([^)]*\)|[^,]+)")
_REGISTERS = re.compile(r"(?P<name>[%\w$]+)(?:<(?P<count>\d+)>)?")


@dataclass
class Variable:
    space: str
    name: str
    bits: int
    count: int
    """0 for dynamic shared memory, whose size the launch gives."""
    values: list[str]

    @property
    def bytes(self):
        return self.bits // 8 * self.count


@dataclass
class Registers:
    names: list[str]


@dataclass
class Label:
    name: str


@dataclass
class Brace:
    text: str


@dataclass
class Instruction:
    """Such as `@%p1 add.rn.f32 %f1, %f2, %f3`: a guard, a name, modifiers and operands."""

    guard: str | None
    name: str
    modifiers: list[str]
    operands: list[str]


@dataclass
class Function:
    name: str
    is_kernel: bool
    is_external: bool
    parameters: list[Variable]
    """The result, if there is one, comes first."""
    body: list[Variable | Registers | Label | Brace | Instruction] | None = field(default=None)
    """None in a declaration."""


def parse(ptx):
    """Yield a module's variables and functions, in order."""
    ptx, position = _IGNORED.sub("", ptx).rstrip(), 0
    while position < len(ptx):
        if head := _FUNCTION.match(ptx, position):
            parameters = _variables(f"{head['result'] or ''},{head['parameters'] or ''}")
            function = Function(
                head["name"], head["kind"] == "entry", "extern" in head["linkage"], parameters
            )
            position = head.end()
            if head["end"] == "{":
                function.body, position = _body(ptx, position)
            yield function
        else:
            statement = _STATEMENT.match(ptx, position)
            position = statement.end()
            yield from _variables(statement["text"])


def members(operand):
    """Split a vector such as `{%r1, %r2}`, or a list in brackets. Any other operand is its only member."""
    return [member.strip() for member in operand.strip("{}()").split(",") if member.strip()]


def _variables(text):
    return [
        Variable(
            space=found["space"],
            name=found["name"],
            bits=int(found["bits"]),
            count=1 if found["count"] is None else int(found["count"] or 0),
            values=members(found["values"] or ""),
        )
        for found in _VARIABLE.finditer(text)
    ]


def _body(ptx, position):
    """Return the statements up to the brace that closes a function, and the position after it."""
    statements, depth = [], 1
    while True:
        found = _STATEMENT.match(ptx, position)
        position = found.end()
        if found["brace"]:
            depth += 1 if found["brace"] == "{" else -1
            if depth == 0:
                return statements, position
            statements.append(Brace(found["brace"]))
        elif found["label"]:
            statements.append(Label(found["label"]))
        elif found["text"].startswith(".reg"):
            statements.append(_registers(found["text"]))
        elif found["text"].startswith("."):
            statements += _variables(found["text"])
        elif found["text"]:
            statements.append(_instruction(found["text"]))


def _registers(text):
    """`%r<3>` declares %r0, %r1 and %r2."""
    names = []
    for name, count in _REGISTERS.findall(re.sub(r"\.\w+", "", text)):
        names += [f"{name}{number}" for number in range(int(count))] if count else [name]
    return Registers(names)


def _instruction(text):
    found = _INSTRUCTION.match(text)
    name, *modifiers = found["opcode"].split(".")
    operands = [operand.strip() for operand in _OPERAND.findall(found["operands"])]
    return Instruction(found["guard"], name, modifiers, operands)
