"""The compiler that pip installs: clang and lld, behind `zig cc`."""

import importlib.metadata
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

NAME = "ziglang"
# As GCC has them for a microcontroller; zig's defaults cost a register, flash and time.
FLAGS = ("-fomit-frame-pointer", "-fno-unwind-tables", "-fno-sanitize=undefined", "-fno-unroll-loops")
HOST_FLAGS = ("-mcpu=baseline",)  # zig would use all that this computer's CPU has
LIBRARY_FLAGS = ("-nostdlib", "-nostartfiles", "-lc", "-lgcc")  # a chip gets zig's own runtime, and no C library


def program() -> str | None:
    """Its path, if the package is installed."""
    spec = importlib.util.find_spec(NAME)
    return str(Path(spec.origin).with_name("zig.exe" if os.name == "nt" else "zig")) if spec and spec.origin else None


def is_it(compiler: Sequence[str]) -> bool:
    return compiler[0] == program()


def version() -> str:
    return importlib.metadata.version(NAME)


def translated(command: Sequence[str]) -> tuple[str, ...]:
    """A `zig cc` command with GCC's arguments, as zig needs it.

    It reads a level as a mode, each with a runtime to build: -O3 is its -O2, and -Os strips the symbols. So it always
    gets -O2, and clang gets the level.
    """
    kept, arguments = [*command[:2], "-O2"], command[2:]
    unwanted = "-Wl," if "-c" in arguments else "-Wl,--require-defined="  # it would collect an object's garbage too
    for argument in arguments:
        if argument.startswith("-O"):
            kept += ["-Xclang", argument]
        elif argument not in LIBRARY_FLAGS and not argument.startswith(unwanted):
            kept.append(argument)
    return tuple(kept)


def environment(folder: Path) -> dict[str, str]:
    """Only the runtimes go to the user's cache, where it would keep every object for ever."""
    return {"ZIG_LOCAL_CACHE_DIR": str(folder.absolute() / "zig-cache")}
