"""PTX's types and operands as C expressions."""

import re
from dataclasses import dataclass

_SPECIAL_INDEX = re.compile(r"%(tid|ntid|ctaid|nctaid)\.([xyz])")
_INDICES = {"tid": "thread->index", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_SPECIAL = {"%laneid": "thread->lane", "WARP_SZ": "WARP_SIZE"}
_FLOAT_BITS = re.compile(r"0[fFdD]([0-9a-fA-F]{8,16})")
_TYPE = re.compile(r"[bus](8|16|32|64)|f(32|64)")


@dataclass(frozen=True)
class Type:
    kind: str
    """b for bits, u for unsigned, s for signed, f for floating point, or p for a predicate."""
    bits: int
    flushes: bool = False
    """Whether subnormal numbers count as zero."""

    @property
    def is_float(self):
        return self.kind == "f"

    @property
    def integer(self):
        """The C type that holds its bits."""
        return f"{'s' if self.kind == 's' else 'u'}{self.bits}"

    def read(self, operand):
        """Return an operand's value."""
        if self.is_float:
            return f"as_f{self.bits}({self._flushed(bits_of(operand))})"
        return f"(({self.integer}){bits_of(operand)})"

    def write(self, register, value):
        """Return the statement that stores a value."""
        if self.is_float:
            return f"{identifier(register)} = {self._flushed(f'bits_of_f{self.bits}({value})')};"
        return f"{identifier(register)} = ({self.integer})({value}){' & 1' if self.kind == 'p' else ''};"

    def _flushed(self, bits):
        return f"flush_subnormal({bits})" if self.flushes else bits


U32 = Type("u", 32)


def types_of(instruction):
    """List the types among an instruction's modifiers."""
    types = []
    for modifier in instruction.modifiers:
        if modifier == "pred":
            types.append(Type("p", 8))
        elif _TYPE.fullmatch(modifier):
            flushes = modifier == "f32" and "ftz" in instruction.modifiers
            types.append(Type(modifier[0], int(modifier[1:]), flushes))
    return types


def identifier(name):
    return re.sub(r"\W", "_", name)


def bits_of(operand):
    """Return the bits of a register, a literal, or the address of a variable."""
    if index := _SPECIAL_INDEX.fullmatch(operand):
        return f"{_INDICES[index[1]]}.{index[2]}"
    if operand in _SPECIAL:
        return _SPECIAL[operand]
    if literal := _FLOAT_BITS.fullmatch(operand):
        return f"0x{literal[1]}ull"
    if re.match(r"-?\d", operand):
        return f"({operand.rstrip('U')}ull)"
    if operand.startswith("!"):
        return f"(!{bits_of(operand[1:])})"
    return f"(u64){identifier(operand)}"


def address_of(instruction, operand, size):
    """Return the host address of `size` bytes at an operand such as `[%rd1+8]`."""
    base, _, offset = operand.strip("[]").partition("+")
    address = f"{bits_of(base.strip())} + ({offset or 0}ll)"
    spaces = {modifier.partition("::")[0] for modifier in instruction.modifiers}
    if "param" in spaces:
        return f"({address})"
    return f"aligned({f'shared_address({address})' if 'shared' in spaces else address}, {size})"
