"""Building C for the host and for the chips."""

import functools
import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from mcugen.errors import UsageError
from mcugen.targets.target import Target
from mcugen.toolchain.process import run_tool

LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
APART = ("-ffunction-sections", "-fdata-sections")
DROP_UNUSED = (*APART, "-Wl,--gc-sections")
BUILD_SECONDS = 1800


def host_compiler() -> tuple[str, ...]:
    """$CC, which may carry flags; or else the first usual compiler on PATH."""
    chosen = os.environ.get("CC", "").strip()
    if not chosen:
        return (next(filter(shutil.which, ("gcc", "cc", "clang")), "gcc"),)
    try:
        return (chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen, posix=os.name != "nt"))
    except ValueError as error:
        raise UsageError(f"cannot read the CC variable: {error}") from error


def compiler_for(cpu: Target) -> tuple[str, ...]:
    """The compiler with the flags that choose this CPU."""
    return (cpu.compiler, *cpu.flags) if cpu.compiler else host_compiler()


@functools.cache
def has_c_library(compiler: tuple[str, ...]) -> bool:
    """Whether a cross compiler has its libc, which is often a package of its own."""
    return Path(os.fsdecode(run_tool([*compiler, "-print-file-name=libc.a"]).stdout.strip())).is_absolute()


def keeping(symbols: Sequence[str]) -> list[str]:
    """The flags that link these functions, of which the first is the entry."""
    return [f"-Wl,-e,{symbols[0]}", *(f"-Wl,-u,{symbol},--require-defined={symbol}" for symbol in symbols)]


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
    run_tool([*compiler, *flags, *files, *libraries, "-o", output.name], timeout=BUILD_SECONDS, cwd=folder)
    return output
