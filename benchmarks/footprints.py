"""The flash and RAM that exports state, against real links and stacks of every public function at -O2 and -Os.

python -m benchmarks.footprints [--graphs N] [--seed N] [--streams] [--cpu NAME]...
"""

import argparse
import random
import sys

import numpy as np

from mcugen.targets.cpus import CPUS
from tests.footprints import random_margins, stream_margins


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--graphs", type=int, default=40, help="for each CPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--streams", action="store_true", help="models with push")
    parser.add_argument("--cpu", action="append", choices=CPUS)
    options = parser.parse_args()

    low = 0
    print("least, median and most of: stated over real flash; stated less real RAM")
    for cpu in options.cpu or CPUS:
        found = []
        for seed in range(options.seed, options.seed + options.graphs):
            for margin in (stream_margins if options.streams else random_margins)(random.Random(f"{cpu} {seed}"), cpu):
                found.append((margin.flash_ratio, margin.spare_ram))
                if margin.flash_ratio < 1 or margin.spare_ram < 0:
                    low += 1
                    print(f"too low: seed {seed}: {margin}")
        flash, ram = np.quantile(found, [0, 0.5, 1], axis=0).T
        print(f"{cpu:12}{len(found):4} builds  {flash.round(2)}  {ram.round()} B", flush=True)
    sys.exit(low > 0)


if __name__ == "__main__":
    main()
