"""AVR in simavr: cycles by layer for a few kinds of model, and the estimates of flash and stack against avr-gcc.

python -m benchmarks.avr [--graphs N] [--seed N]
"""

import argparse
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.graph import Graph
from mcugen.runners.avr import CHIPS, run_avr
from mcugen.runners.probes import probe_inputs
from tests.graphs import PRECISIONS, Builder
from tests.random_graphs import random_graph
from tests.support import generate, measure

LEVELS = ("-O2", "-Os")


def models() -> Iterator[tuple[str, Graph]]:
    """With rescales as mcugen's own quantiser makes them."""
    hidden = {"relu": True, "rescale": "short"}
    for weights in ("random", "4-bit", "2-bit"):
        mlp = Builder((784,), input_type="uint8").dense(32, weights=weights, **hidden).dense(10, rescale="short")
        yield f"784-32-10 MLP, {weights} weights", mlp.graph()
    cnn = Builder((16, 16, 1), input_type="uint8").conv(8, padding="same", **hidden).max_pool().conv(16, **hidden)
    cnn.depthwise((3, 3), padding="same", **hidden).conv(13, (1, 1), **hidden).depthwise((5, 5), **hidden)
    yield "separable CNN", cnn.dense(10, rescale="short").graph()
    signal = Builder((1, 64, 3)).conv(16, (1, 5), padding="same", **hidden).max_pool((1, 2)).conv(16, (1, 3), **hidden)
    yield "1-D CNN", signal.average_pool(rounding="once").dense(4, rescale="short").graph()


def margins(graph: Graph) -> Iterator[tuple[float, int]]:
    """For each chip and level: estimated over real flash, and estimated less real stack."""
    for chip, (flash_limit, ram_limit) in CHIPS.items():
        try:
            code = generate(graph, "avr", flash_limit=flash_limit, ram_limit=ram_limit)
        except McugenError:
            continue  # too large for the chip
        with tempfile.TemporaryDirectory() as folder:
            code.write(Path(folder))
            inputs, (_, gives) = probe_inputs(code.model, 1), code.signature("calc")
            for level in LEVELS:
                run = run_avr(Path(folder, "nerve.c"), code.plan, inputs, gives.dtype, level=level, chip=chip)
                yield code.plan.flash / run.flash, code.plan.stack_estimate - run.stack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=20, help="random graphs for each precision")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name, graph in models():
        for level in LEVELS:
            measured = measure(graph, "avr", level=level, worst=True)
            print(f"{name}, {level}, nothing skipped: {measured.cycles / graph.macs():.2f} per MAC\n{measured}\n")
    choose = random.Random(arguments.seed)
    for precision in PRECISIONS if arguments.graphs else ():
        found = [each for _ in range(arguments.graphs) for each in margins(random_graph(choose, precision))]
        flash, stack = np.quantile(found, [0, 0.5, 0.9], axis=0).T
        print(f"{precision}, least, median and 90%: flash estimate/real {flash.round(2)}, spare stack bytes {stack}")


if __name__ == "__main__":
    main()
