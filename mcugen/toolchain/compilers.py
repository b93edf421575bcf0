"""Building C for the host and for the chips: with the system's compiler where there is one, and else with ziglang."""

import functools
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from mcugen.errors import UsageError, install_command
from mcugen.targets.target import Target
from mcugen.toolchain import ziglang
from mcugen.toolchain.process import MissingToolError, find_tool, install_hint, run_tool, tool_version

Compiler = tuple[str, ...]  # a program, with the flags that choose the CPU
CHOICE = "MCUGEN_COMPILER"  # the variable that asks for ziglang
HOST_COMPILERS = ("gcc", "cc", "clang")
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
APART = ("-ffunction-sections", "-fdata-sections")
DROP_UNUSED = (*APART, "-Wl,--gc-sections")
BUILD_SECONDS = 1800


def host_compiler() -> Compiler:
    """$CC, which may carry flags; or else a usual compiler. Raises MissingToolError."""
    chosen = os.environ.get("CC", "").strip()
    if not chosen or _asks_for_ziglang():
        return _system_or_ziglang(HOST_COMPILERS, (), ziglang.HOST_FLAGS)
    try:
        compiler = (chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen, posix=os.name != "nt"))
    except ValueError as error:
        raise UsageError(f"cannot read the CC variable: {error}") from error
    find_tool(compiler[0])
    return compiler


def compiler_for(cpu: Target) -> Compiler:
    """Raises MissingToolError."""
    if not cpu.compiler:
        return host_compiler()
    if not cpu.ziglang_flags:
        find_tool(cpu.compiler)
        return cpu.compiler, *cpu.flags
    return _system_or_ziglang([cpu.compiler], cpu.flags, cpu.ziglang_flags)


def ziglang_for(flags: Sequence[str]) -> Compiler:
    if not (program := ziglang.program()):
        raise MissingToolError(f"cannot find {ziglang.NAME}: run {install_command('compiler')}")
    return program, "cc", *flags, *ziglang.FLAGS


def _asks_for_ziglang() -> bool:
    if (choice := os.environ.get(CHOICE, "").strip()) not in ("", ziglang.NAME):
        raise UsageError(f"{CHOICE} is {choice!r}: set it to {ziglang.NAME}, or unset it for the system's compilers")
    return bool(choice)


def _system_or_ziglang(names: Sequence[str], flags: Sequence[str], ziglang_flags: Sequence[str]) -> Compiler:
    if not _asks_for_ziglang():
        for name in names:
            if (path := shutil.which(name)) and _version(path):  # macOS has a gcc that only offers to install one
                return name, *flags
        if not ziglang.program():
            remedies = f"run {install_command('compiler')}, or {install_hint(names[0])}"
            raise MissingToolError(f"cannot find {names[0]} or {ziglang.NAME}: {remedies}")
    return ziglang_for(ziglang_flags)


@functools.cache
def _version(path: str) -> str | None:
    return tool_version([path, "--version"])


def describe(compiler: Compiler) -> str:
    """Its name and version."""
    if ziglang.is_it(compiler):
        return f"{ziglang.NAME} {ziglang.version()}"
    return f"{Path(compiler[0]).name} {_version(find_tool(compiler[0])) or ''}".strip()


@functools.cache
def has_c_library(compiler: Compiler) -> bool:
    """Whether a cross compiler has its libc, which is often a package of its own."""
    if ziglang.is_it(compiler):
        return False
    return Path(os.fsdecode(run_tool([*compiler, "-print-file-name=libc.a"]).stdout.strip())).is_absolute()


def keeping(symbols: Sequence[str]) -> list[str]:
    """The flags that link these functions, of which the first is the entry."""
    each = (flag for symbol in symbols for flag in (f"-Wl,-u,{symbol}", f"-Wl,--require-defined={symbol}"))
    return [f"-Wl,-e,{symbols[0]}", *each]


def run_compiler(compiler: Sequence[str], arguments: Sequence[str], folder: Path) -> tuple[str, ...]:
    """Run it in a folder, with arguments as GCC takes them. Gives the command that ran."""
    command, environment = (*compiler, *arguments), None
    if ziglang.is_it(compiler):
        command, environment = ziglang.translated(command), ziglang.environment(folder)
    run_tool(command, timeout=BUILD_SECONDS, cwd=folder, env=environment)
    return command


def build(
    compiler: Sequence[str],
    sources: Sequence[Path],
    output: Path,
    flags: Sequence[str] = (),
    libraries: Sequence[str] = (),
) -> Path:
    """Compile and link. The compiler runs in the output's folder, so flags may name files there without a path."""
    folder = output.parent.absolute()
    files = [path.relative_to(folder) if path.is_relative_to(folder) else path for path in map(Path.absolute, sources)]
    run_compiler(compiler, [*flags, *map(str, files), *libraries, "-o", output.name], folder)
    return output


def objcopy(compiler: Compiler, form: str) -> tuple[str, ...]:
    """The command that turns an ELF file into "ihex" or "binary", given the two files' names."""
    if ziglang.is_it(compiler):
        return compiler[0], "objcopy", "-O", form.removeprefix("i")
    return compiler[0].removesuffix("gcc") + "objcopy", "-O", form, "-j", ".text", "-j", ".data"
