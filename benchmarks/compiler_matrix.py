"""Build and run a model of every operator under each compiler, level, precision and mode, with warnings as errors.

python -m benchmarks.compiler_matrix [--toolchain NAME]... [--style=-Os]... [--precision int8]...
"""

import argparse
import itertools
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.targets.cpus import CPUS
from tests.graphs import PRECISIONS, every_operator
from tests.toolchains import STYLES, TOOLCHAINS, assert_silent_and_exact

NOT_IN_AVR_GCC = ("stack-protector-all", "stack-protector-strong", "PIC")


def cases(toolchains, styles, precisions):
    """A chip builds its own code and the host every CPU's. The modes, and on the host the CPUs, alternate."""
    for toolchain, precision in itertools.product(toolchains, precisions):
        place, turn = TOOLCHAINS[toolchain].place, list(TOOLCHAINS).index(toolchain)
        for index, style in enumerate(styles, turn):
            if place == "avr" and style in NOT_IN_AVR_GCC:
                continue
            cpu = list(CPUS)[index % len(CPUS)] if place == "host" else place
            yield toolchain, style, precision, cpu, ("speed", "memory")[index % 2]


def attempt(case):
    toolchain, style, precision, cpu, optimize = case
    try:
        assert_silent_and_exact(every_operator(precision), cpu, toolchain, style, optimize)
    except (AssertionError, McugenError) as error:
        return f"{' '.join(case)}: {error}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--toolchain", action="append", choices=TOOLCHAINS)
    parser.add_argument("--style", action="append", choices=STYLES)
    parser.add_argument("--precision", action="append", choices=PRECISIONS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()

    chosen = list(cases(options.toolchain or TOOLCHAINS, options.style or STYLES, options.precision or PRECISIONS))
    failures = 0
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(options.jobs) as pool:
        os.environ["GMON_OUT_PREFIX"] = str(Path(folder, "gmon"))  # where programs built with -pg write
        for failure in filter(None, pool.map(attempt, chosen)):
            failures += 1
            print(failure, flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} builds are silent and right")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
