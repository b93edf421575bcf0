"""Check the C of many random graphs against the reference: on the host with sanitizers, and on an emulated CPU.

    python -m benchmarks.differential --count 5000 --log differential.log

Each seed is one graph with its precision, CPU, mode and optimisation level. Seeds that the log records as
passed are skipped, so a run can be stopped and resumed. `--first SEED --count 1 --keep DIR` saves one case's C.
"""

import argparse
import collections
import os
import random
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from mcugen.targets.cpus import CPUS
from tests.graphs import PRECISIONS
from tests.random_graphs import assert_case_exact, random_case
from tests.random_streams import random_stream


def attempt(options, seed):
    """The seed, its case, the kernels that passed, and its failure if any."""
    case = random_case(random.Random(seed), options.precision, options.cpu, options.optimize, options.edges)
    if random.Random(f"stream {seed}").random() < options.streams:
        graph, stride = random_stream(random.Random(seed), case.graph.precision)
        case = replace(case, graph=graph, stride=stride)
    try:
        if options.keep:
            case.generate().write(options.keep)
        return seed, case, assert_case_exact(case, seed % options.host_every == 0), None
    except AssertionError as error:
        return seed, case, (), str(error)
    except Exception as error:
        return seed, case, (), f"{case}\n{''.join(traceback.format_exception(error, limit=-2))}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--cpu", choices=CPUS)
    parser.add_argument("--precision", choices=PRECISIONS)
    parser.add_argument("--optimize", choices=["speed", "memory"])
    parser.add_argument("--edges", type=float, default=0.3, help="the share with state or several inputs or outputs")
    parser.add_argument("--streams", type=float, default=0.1, help="the share that are windows, with push")
    parser.add_argument("--host-every", type=int, default=1, help="only each Nth graph also runs on the host")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="a line for each seed that passed")
    parser.add_argument("--keep", type=Path, help="a folder for the last case's C")
    options = parser.parse_args()

    passed = {int(line.split()[0]) for line in options.log.read_text().splitlines()} if options.log.is_file() else set()
    seeds = [seed for seed in range(options.first, options.first + options.count) if seed not in passed]
    failed, tested = [], collections.Counter()
    with ProcessPoolExecutor(options.jobs) as pool, options.log.open("a") as log:
        for seed, case, kernels, failure in pool.map(partial(attempt, options), seeds):
            tested.update([case.cpu, case.graph.precision, case.optimize, *(f"{name} kernel" for name in kernels)])
            if failure:
                failed.append(seed)
                print(f"seed {seed}: {failure}\n", flush=True)
            else:
                print(seed, case, file=log, flush=True)
    print(
        f"{options.count - len(failed)} of {options.count} graphs are exact; this run: {dict(sorted(tested.items()))}"
    )
    if failed:
        sys.exit(f"failed seeds: {' '.join(map(str, failed))}")


if __name__ == "__main__":
    main()
