"""A PTX module as a C file, and as a shared library of kernels for the runtime."""

from pathlib import Path

from tests.cuda.simulator import build
from tests.cuda.simulator.ptx import instructions
from tests.cuda.simulator.ptx.operands import bits_of, identifier
from tests.cuda.simulator.ptx.parse import Brace, Function, Instruction, Label, Registers, Variable, parse

_HEADER = Path(__file__).with_name("ptx.h")
_COMPILER = ("gcc", "-O1", "-march=native", "-w", "-fwrapv", "-fno-strict-aliasing")
_ALIGNMENT = 16


def library(ptx):
    return build.kernels(_COMPILER, _Module(ptx).text(), ".c")


class _Module:
    def __init__(self, ptx):
        self._lines = []
        self._shared_bytes = 0
        self._callee_interleaves = False
        for item in parse(ptx):
            if isinstance(item, Function):
                self._add_function(item)
            else:
                self._lines.append(self._declaration(item))

    def text(self):
        return "\n".join(
            [f'#include "{_HEADER}"', f"#define STATIC_SHARED_BYTES {self._shared_bytes}", *self._lines]
        )

    def _declaration(self, variable):
        name = identifier(variable.name)
        if variable.space == "shared":
            offset = self._shared_bytes if variable.count else "STATIC_SHARED_BYTES"
            self._shared_bytes += -(-variable.bytes // _ALIGNMENT) * _ALIGNMENT
            return f"enum {{ {name} = {offset} }};"
        storage = "static " if variable.space in ("global", "const") else ""
        values = f" = {{{', '.join(map(bits_of, variable.values))}}}" if variable.values else ""
        return f"{storage}_Alignas({_ALIGNMENT}) u{variable.bits} {name}[{variable.count}]{values};"

    def _add_function(self, function):
        parameters = "".join(f", void* {identifier(parameter.name)}" for parameter in function.parameters)
        head = f"static void function_{identifier(function.name)}(Thread* thread{parameters})"
        if function.is_external:
            self._lines.append(f'{head} {{ report_fault("a call of {function.name}"); }}')
        elif function.body is None:
            self._lines.append(f"{head};")
        else:
            self._lines += [f"{head} {{", *map(self._statement, function.body), "}"]
            names = {statement.name for statement in function.body if isinstance(statement, Instruction)}
            interleaves = self._callee_interleaves or not names.isdisjoint(instructions.INTERLEAVING)
            if function.is_kernel:
                self._lines.append(_export(function, interleaves))
            else:
                self._callee_interleaves = interleaves

    def _statement(self, statement):
        match statement:
            case Variable():
                return self._declaration(statement)
            case Registers(names):
                return f"u64 {', '.join(map(identifier, names))};"
            case Label(name):
                return f"{identifier(name)}:;"
            case Brace(text):
                return text
        try:
            code = instructions.to_c(statement)
        except (
            NotImplementedError
        ):  # Libraries hold much that never runs, so this is a fault only if it does.
            opcode = ".".join([statement.name, *statement.modifiers])
            code = f'report_fault("{opcode} is not simulated"); return;'
        guard = f"if ({bits_of(statement.guard)}) " if statement.guard else ""
        return f"thread->instructions++; {guard}{{ {code} }}"


def _export(kernel, interleaves):
    name = identifier(kernel.name)
    arguments = "".join(f", arguments[{place}]" for place in range(len(kernel.parameters)))
    sizes = ", ".join(str(parameter.bytes) for parameter in kernel.parameters)
    return f"""
static void run_{name}(void** arguments) {{
    Thread thread = start_thread();
    function_{name}(&thread{arguments});
    report_instructions(thread.instructions);
}}
const Kernel kernel_{name} = {{
    .name = "{kernel.name}",
    .run_thread = run_{name},
    .parameter_count = {len(kernel.parameters)},
    .parameter_bytes = (const int[]){{{sizes}}},
    .interleaved = {int(interleaves)},
    .shared = ptx_shared_memory,
    .shared_end = ptx_shared_memory + STATIC_SHARED_BYTES,
}};"""
