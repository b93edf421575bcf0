"""The stack that C takes, from GCC's own account of its frames and calls. It serves a CPU that nothing can run."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from mcugen.toolchain import compilers

BELOW_STACK_POINTER = 16  # bytes, where a CPU with register windows keeps four of the deepest caller's registers
LIBRARY_FRAMES = 64  # bytes: a routine of libgcc or libc, and one that it calls


def deepest_stacks(compiler: Sequence[str], source: Path, flags: Sequence[str]) -> dict[str, int]:
    """For each function, the bytes of its deepest chain of calls. The C has no recursion and no function pointer."""
    listing = compilers.build(compiler, [source], source.with_name("frames.s"), [*flags, "-fcallgraph-info=su", "-S"])
    graph = listing.with_suffix(".ci").read_text("utf-8")
    frames = dict(re.findall(r'node: { title: "([^"]+)" label: "[^"]*\\n(\d+) bytes', graph))
    calls = re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graph)

    @functools.cache
    def deepest(name: str) -> int:
        callees = (deepest(callee) for caller, callee in calls if caller == name)
        return int(frames.get(name, LIBRARY_FRAMES)) + max(callees, default=0)

    return {name: deepest(name) + BELOW_STACK_POINTER for name in frames}
