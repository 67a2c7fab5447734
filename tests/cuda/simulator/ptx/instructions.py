"""Each PTX instruction as C statements. One that is not here raises `NotImplementedError`."""

from tests.cuda.simulator.ptx.operands import U32, Type, address_of, bits_of, identifier, types_of
from tests.cuda.simulator.ptx.parse import members

INTERLEAVING = ("bar", "barrier", "shfl", "vote", "atom", "red")
"""The instructions at which a thread lets others run."""

# In these formulas a, b and c are the sources, and f is the suffix of C's functions for the type.
_FLOAT_FORMULAS = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "fma": "fma{f}({a}, {b}, {c})",
    "neg": "-{a}",
    "abs": "fabs{f}({a})",
    "min": "fmin{f}({a}, {b})",
    "max": "fmax{f}({a}, {b})",
    "rcp": "1 / {a}",
    "sqrt": "sqrt{f}({a})",
    "rsqrt": "1 / sqrt{f}({a})",
    "ex2": "exp2{f}({a})",
    "lg2": "log2{f}({a})",
    "sin": "sin{f}({a})",
    "cos": "cos{f}({a})",
    "tanh": "tanh{f}({a})",
    "copysign": "copysign{f}({b}, {a})",
}
_INTEGER_FORMULAS = {
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "div": "{b} ? {a} / {b} : -1",
    "rem": "{b} ? {a} % {b} : {a}",
    "neg": "-{a}",
    "abs": "{a} < 0 ? -{a} : {a}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "not": "~{a}",
    "popc": "__builtin_popcountll({a})",
    "clz": "leading_zeros({a}, {bits})",
    "brev": "reverse_bits({a}, {bits})",
    "prmt": "permute_bytes({a}, {b}, {c})",
}
_ATOMIC_FORMULAS = _INTEGER_FORMULAS | {"exch": "{b}", "cas": "{a} == {b} ? {c} : {a}"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNSIGNED_COMPARISONS = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_DIRECTED_ROUNDINGS = {"rm": "FE_DOWNWARD", "rp": "FE_UPWARD", "rz": "FE_TOWARDZERO"}
_INTEGER_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_FLOAT_TESTS = {"finite": "isfinite", "infinite": "isinf", "notanumber": "isnan"}
_VOTES = {"ballot": "votes", "any": "votes != 0", "all": "votes == warp_ballot(mask, true, 0)"}


def to_c(instruction):
    """Translate an instruction, less its guard."""
    if "cc" in instruction.modifiers:
        raise NotImplementedError("carries")
    return _TRANSLATORS.get(instruction.name, _arithmetic)(instruction)


def _type(instruction):
    types = types_of(instruction)
    if not types:
        raise NotImplementedError("no known type")
    return types[-1]


def _choice(instruction, table):
    """Return the entry of a table for the modifier that has one, or None."""
    return next((table[modifier] for modifier in instruction.modifiers if modifier in table), None)


def _fill(formula, type_, sources):
    values = dict(zip("abc", map(type_.read, sources), strict=False))
    return formula.format(**values, bits=type_.bits, f="f" if type_.bits == 32 else "")


# Arithmetic


def _arithmetic(instruction):
    type_ = _type(instruction)
    formula = (_FLOAT_FORMULAS if type_.is_float else _INTEGER_FORMULAS).get(instruction.name)
    if formula is None or "sat" in instruction.modifiers:
        raise NotImplementedError("no formula")
    return _rounded(instruction, lambda target, *sources: type_.write(target, _fill(formula, type_, sources)))


def _rounded(instruction, translate):
    """Call `translate` with the operands, under the instruction's rounding mode."""
    mode = _choice(instruction, _DIRECTED_ROUNDINGS)
    if mode is None:
        return translate(*instruction.operands)
    # Volatile copies keep the compiler from moving the arithmetic past the changes of mode.
    target, *sources = instruction.operands
    copies = {f"source{place}": bits_of(source) for place, source in enumerate(sources)}
    declarations = "".join(f"volatile u64 {name} = {value}; " for name, value in copies.items())
    return (
        f"{declarations}volatile u64 result; fesetround({mode}); {translate('result', *copies)} "
        f"fesetround(FE_TONEAREST); {identifier(target)} = result;"
    )


def _multiply(instruction):
    type_ = _type(instruction)
    if type_.is_float:
        return _arithmetic(instruction)
    target, left, right, *addend = instruction.operands
    wide = Type(type_.kind, 2 * type_.bits)
    product = f"({wide.integer}){type_.read(left)} * {type_.read(right)}"
    if "hi" in instruction.modifiers:
        product = f"({product} >> {type_.bits})"
    result = wide if "wide" in instruction.modifiers else type_
    return result.write(target, " + ".join([product, *map(result.read, addend)]))


def _convert(instruction):
    if len(types_of(instruction)) != 2:
        raise NotImplementedError("no known type")
    to, source_type = types_of(instruction)

    def translate(target, source):
        value = source_type.read(source)
        if rounding := _choice(instruction, _INTEGER_ROUNDINGS):
            value = f"{rounding}({value})"
        if source_type.is_float and not to.is_float:
            value = f"saturate_to_{'signed' if to.kind == 's' else 'unsigned'}({value}, {to.bits})"
        elif "sat" in instruction.modifiers:
            if not to.is_float:
                raise NotImplementedError("saturation of integers")
            value = f"fmin(fmax({value}, 0), 1)"
        return to.write(target, value)

    return _rounded(instruction, translate)


def _compare(instruction):
    type_, relation = _type(instruction), instruction.modifiers[0]
    targets, left, right, *other = instruction.operands
    left, right = type_.read(left), type_.read(right)
    unordered = f"isunordered({left}, {right})" if type_.is_float else "false"
    if relation in ("nan", "num"):
        test = unordered if relation == "nan" else f"!{unordered}"
    else:
        operator = (_COMPARISONS | _UNSIGNED_COMPARISONS)[relation[:2]]
        # A relation such as `ltu` also holds if either side is NaN.
        test = f"{unordered} ? {int(relation.endswith('u'))} : {left} {operator} {right}"
    combined = (
        f" {_choice(instruction, {'and': '&', 'or': '|', 'xor': '^'})} {bits_of(other[0])}" if other else ""
    )
    results = zip(targets.split("|"), ("holds", "!holds"), strict=False)
    return f"bool holds = {test}; " + "".join(
        f"{identifier(to)} = {value}{combined};" for to, value in results
    )


def _test_float(instruction):
    target, source = instruction.operands
    return U32.write(target, f"!!{_choice(instruction, _FLOAT_TESTS)}({_type(instruction).read(source)})")


def _select(instruction):
    target, if_true, if_false, predicate = instruction.operands
    return f"{identifier(target)} = {bits_of(predicate)} ? {bits_of(if_true)} : {bits_of(if_false)};"


# Bits


def _shift(instruction):
    type_, (target, source, amount) = _type(instruction), instruction.operands
    value, amount = type_.read(source), U32.read(amount)
    if instruction.name == "shl":
        return type_.write(target, f"{amount} >= {type_.bits} ? 0 : (u64){value} << {amount}")
    if type_.kind == "s":
        return type_.write(target, f"{value} >> ({amount} >= {type_.bits} ? {type_.bits - 1} : {amount})")
    return type_.write(target, f"{amount} >= {type_.bits} ? 0 : {value} >> {amount}")


def _funnel_shift(instruction):
    target, *sources = instruction.operands
    low, high, amount = map(U32.read, sources)
    amount = f"({amount} & 31)" if "wrap" in instruction.modifiers else f"({amount} > 32 ? 32 : {amount})"
    both = f"((u64){high} << 32 | {low})"
    return U32.write(
        target, f"{both} << {amount} >> 32" if "l" in instruction.modifiers else f"{both} >> {amount}"
    )


def _extract_bits(instruction):
    type_, (target, source, start, length) = _type(instruction), instruction.operands
    field = f"{type_.read(source)} >> {U32.read(start)} & low_mask({U32.read(length)})"
    return type_.write(target, f"sign_extend({field}, {U32.read(length)})" if type_.kind == "s" else field)


def _insert_bits(instruction):
    type_, (target, field, base, start, length) = _type(instruction), instruction.operands
    sources = f"{type_.read(field)}, {type_.read(base)}, {U32.read(start)}, {U32.read(length)}"
    return type_.write(target, f"insert_bits({sources})")


def _find_highest_bit(instruction):
    type_, (target, source) = _type(instruction), instruction.operands
    if type_.kind == "s":
        raise NotImplementedError("signed search")
    zeros = f"leading_zeros({type_.read(source)}, {type_.bits})"
    found = zeros if "shiftamt" in instruction.modifiers else f"{type_.bits - 1} - {zeros}"
    return U32.write(target, f"{type_.read(source)} ? {found} : -1")


# Moves and memory


def _move(instruction):
    """Copy a value, or pack a vector into a register, or unpack one."""
    type_ = _type(instruction)
    targets, sources = map(members, instruction.operands)
    part = Type("p" if type_.kind == "p" else "u", type_.bits // max(len(targets), len(sources)))
    packed = " | ".join(
        f"(u64){part.read(source)} << {place * part.bits}" for place, source in enumerate(sources)
    )
    if len(targets) == 1:
        return Type(part.kind, type_.bits).write(targets[0], packed)
    writes = (
        part.write(to, f"whole >> {place * part.bits}") for place, to in enumerate(targets) if to != "_"
    )
    return f"u64 whole = {bits_of(sources[0])}; {''.join(writes)}"


def _convert_address(instruction):
    target, source = instruction.operands
    if "shared" not in instruction.modifiers:
        return f"{identifier(target)} = {bits_of(source)};"
    sign = "-" if "to" in instruction.modifiers else "+"
    return f"{identifier(target)} = {bits_of(source)} {sign} (u64)ptx_shared_memory;"


def _pointer(instruction, operand, count=1):
    type_ = _type(instruction)
    pointer = f"{'volatile ' if 'volatile' in instruction.modifiers else ''}{type_.integer}*"
    return f"{pointer} place = ({pointer}){address_of(instruction, operand, count * type_.bits // 8)}; "


def _load(instruction):
    targets, address = members(instruction.operands[0]), instruction.operands[1]
    loads = (
        f"{identifier(target)} = place[{place}];" for place, target in enumerate(targets) if target != "_"
    )
    return _pointer(instruction, address, len(targets)) + "".join(loads)


def _store(instruction):
    address, sources = instruction.operands[0], members(instruction.operands[1])
    stores = (f"place[{place}] = {bits_of(source)};" for place, source in enumerate(sources))
    return _pointer(instruction, address, len(sources)) + "".join(stores)


def _atomic(instruction):
    """Fibres never pre-empt, so others get their turn between the reads that led here and the write."""
    type_ = _type(instruction)
    target, address, *sources = (
        instruction.operands if instruction.name == "atom" else ["_", *instruction.operands]
    )
    update = type_.write("updated", _fill(_choice(instruction, _ATOMIC_FORMULAS), type_, ["old", *sources]))
    result = "" if target == "_" else f"{identifier(target)} = old;"
    pointer = _pointer(instruction, address)
    return f"yield_thread(); {pointer}u64 old = *place, updated; {update} *place = updated; {result}"


# Other threads, and control


def _barrier(instruction):
    if "warp" in instruction.modifiers:
        return f"warp_ballot({U32.read(instruction.operands[0])}, false, 0);"
    if "sync" not in instruction.modifiers or len(instruction.operands) > 1:
        raise NotImplementedError("a barrier for part of a block, or with a result")
    return "sync_block(0);"


def _shuffle(instruction):
    targets, *sources = instruction.operands
    value, step, limits, mask = map(U32.read, sources)
    mode = _choice(instruction, {"up": "UP", "down": "DOWN", "bfly": "BUTTERFLY", "idx": "INDEXED"})
    results = f"warp_shuffle({mask}, {value}, lane < 0 ? thread->lane : lane, 0)", "lane >= 0"
    writes = (U32.write(target, result) for target, result in zip(targets.split("|"), results, strict=False))
    return f"int lane = source_lane({mode}, thread->lane, {step}, {limits}); {''.join(writes)}"


def _vote(instruction):
    target, predicate, mask = instruction.operands
    ballot = f"u32 mask = {U32.read(mask)}, votes = warp_ballot(mask, {bits_of(predicate)}, 0); "
    return ballot + U32.write(target, _choice(instruction, _VOTES))


def _call(instruction):
    """The function's name stands between its result and its arguments, which are in brackets or absent."""
    [function] = (operand for operand in instruction.operands if not operand.startswith("("))
    lists = (members(operand) for operand in instruction.operands if operand.startswith("("))
    arguments = [identifier(argument) for names in lists for argument in names]
    return f"function_{identifier(function)}({', '.join(['thread', *arguments])});"


_TRANSLATORS = {
    "mul": _multiply,
    "mad": _multiply,
    "cvt": _convert,
    "setp": _compare,
    "testp": _test_float,
    "selp": _select,
    "shl": _shift,
    "shr": _shift,
    "shf": _funnel_shift,
    "bfe": _extract_bits,
    "bfi": _insert_bits,
    "bfind": _find_highest_bit,
    "mov": _move,
    "cvta": _convert_address,
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "atom": _atomic,
    "red": _atomic,
    "bar": _barrier,
    "barrier": _barrier,
    "shfl": _shuffle,
    "vote": _vote,
    "call": _call,
    "bra": lambda instruction: f"goto {identifier(instruction.operands[0])};",
    "ret": lambda _: "return;",
    "exit": lambda _: "return;",
    "membar": lambda _: "",
    "fence": lambda _: "",
}
