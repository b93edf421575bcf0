"""Runs the C on this computer."""

from collections.abc import Sequence
from pathlib import Path
from subprocess import CompletedProcess

from mcugen.errors import UsageError
from mcugen.runners.code import Code
from mcugen.runners.piped import MARGIN, PipedRunner
from mcugen.runners.runner import HANG, Build
from mcugen.toolchain import compilers, ziglang
from mcugen.toolchain.process import ToolTimeoutError, complaint, run_tool

SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-g1")
LARGE_SOURCE = 4 << 20  # bytes, which take the compiler seconds to read


class HostRunner(PipedRunner):
    platform = "host"

    def __init__(self, code: Code, folder: Path, build: Build) -> None:
        self.compiler = build.compiler or compilers.host_compiler()
        if build.sanitize and ziglang.is_it(self.compiler):
            raise UsageError(f"--sanitize needs gcc or clang: {ziglang.NAME} has no AddressSanitizer")
        self.macs_per_second = 2e8 if build.sanitize else 1e9
        # AddressSanitizer has margins of its own, which catch reads too.
        super().__init__(code, folder, build, "host_pipe.c", 0 if build.sanitize else MARGIN)
        has_large_twins = code.plan.target.is_tuned and self.source.stat().st_size > LARGE_SOURCE
        if build.sanitize or has_large_twins:
            self.plain = self.traced  # neither is the code that ships, so one slow build serves for both

    def link(self, name: str, sources: Sequence[Path]) -> Path:
        flags = [*self.build.flags, *(SANITIZE if self.build.sanitize else ())]
        return compilers.build(self.compiler, sources, self.folder / f"{name}.exe", flags)  # Windows needs the suffix

    def exchange(self, program: Path, requests: bytes, samples: int) -> tuple[bytes, str | None]:
        # The leak check needs ptrace, which containers often forbid, and the C has no heap.
        env = {"ASAN_OPTIONS": "detect_leaks=0"} | ({"MCUGEN_UNBUFFERED": "1"} if samples == 1 else {})
        try:
            result = run_tool([program], timeout=self.seconds_allowed(samples), stdin=requests, env=env, check=False)
        except ToolTimeoutError as error:
            return error.output, HANG
        if not result.returncode:
            return result.stdout, None
        return result.stdout, f"crashes: {complaint(CompletedProcess([], result.returncode, b'', result.stderr))}"
