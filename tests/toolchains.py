"""The compilers that must build the generated C silently and right, and the ways to call them."""

from dataclasses import dataclass
from pathlib import Path

from mcugen.runners.runner import Build
from mcugen.targets.cpus import CPUS
from mcugen.toolchain import ziglang
from mcugen.toolchain.compilers import LEVELS, ziglang_for
from mcugen.verify.probes import probe_inputs
from tests.support import assert_code_exact, generate

WARNINGS = ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
C, CXX = ("-std=c99",), ("-x", "c++", "-std=c++11")
HOOKS = ("-include", str(Path(__file__).with_name("hooks.h")))
STYLES = {
    **{level: (level,) for level in LEVELS},
    "LTO": ("-O2", "-flto"),
    "frame-pointer": ("-O2", "-fno-omit-frame-pointer"),
    "stack-protector-all": ("-O2", "-fstack-protector-all", *HOOKS),
    "stack-protector-strong": ("-Os", "-fstack-protector-strong", *HOOKS),
    "instrument-functions": ("-O2", "-finstrument-functions", *HOOKS),
    "profile": ("-O2", "-pg", *HOOKS),
    "sanitize-undefined": ("-O1", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"),
    "PIC": ("-O2", "-fPIC"),
    "no-assembly": ("-O2", "-DNERVE_NO_ASSEMBLY"),
}
ZIGLANG_SPELLINGS = {  # zig takes a stack protector only with a C library, so its clang is told directly
    "-fstack-protector-strong": ("-Xclang", "-stack-protector", "-Xclang", "2"),
    "-fstack-protector-all": ("-Xclang", "-stack-protector", "-Xclang", "3"),
    "-pg": ("-pg", "-fno-omit-frame-pointer"),
}


@dataclass(frozen=True)
class Toolchain:
    place: str  # "host", or the CPU to emulate
    language: tuple[str, ...] = C
    compiler: tuple[str, ...] | None = None


CHIPS = ("cortex-m0", "cortex-m3", "cortex-m4", "rv32imc", "avr")
TOOLCHAINS = {
    "gcc": Toolchain("host", C, ("gcc",)),
    "g++": Toolchain("host", CXX, ("g++",)),
    "clang": Toolchain("host", C, ("clang",)),
    "clang++": Toolchain("host", CXX, ("clang++",)),
    **{chip: Toolchain(chip) for chip in CHIPS},
    **{f"{chip}++": Toolchain(chip, (*CXX, "-fno-exceptions")) for chip in CHIPS},
}
if ziglang.program():
    for place in "host", "cortex-m0", "cortex-m3", "cortex-m4", "rv32imc":
        compiler = ziglang_for(CPUS[place].ziglang_flags if place in CPUS else ziglang.HOST_FLAGS)
        TOOLCHAINS[f"ziglang-{place}"] = Toolchain(place, C, compiler)
        TOOLCHAINS[f"ziglang-{place}++"] = Toolchain(place, (*CXX, "-fno-exceptions"), compiler)


def assert_silent_and_exact(graph, cpu, toolchain, style, optimize="speed"):
    chosen, (level, *flags) = TOOLCHAINS[toolchain], STYLES[style]
    if toolchain.startswith(ziglang.NAME):
        flags = [part for flag in flags for part in ZIGLANG_SPELLINGS.get(flag, [flag])]
    names = tuple(f"class {index}" for index in range(graph.size(graph.output)))
    build = Build(level, extra=(*chosen.language, *WARNINGS, *flags), compiler=chosen.compiler)
    code = generate(graph, cpu, optimize, classes=names)
    assert_code_exact(code, [chosen.place], build, probe_inputs(code.model, 2), trace=False)
