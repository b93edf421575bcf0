"""The cost model against counted cycles, on random small int8 networks. All figures are emulated.

Run from the project's top: python -m benchmarks.cost_model [--count 30] [--seed 0] [--layers]
Both sides include flash wait states, as the mean of the CPU's common chips. Cycles per MAC are without them.
"""

import argparse
import random
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from mcugen.backend import Options, compile_graph
from mcugen.emit.source import render_source
from mcugen.ir.model import Model
from mcugen.runners.code import Code
from mcugen.runners.runner import Build
from tests.graphs import Builder
from tests.support import open_runner

CPUS = ("cortex-m0", "cortex-m3", "cortex-m4")
RELU = {"relu": True, "rounding": "twice"}
TOLERANCE = 0.1


def perceptron(choose, seed):
    net = Builder((choose.randint(4, 200),), seed=seed)
    for _ in range(choose.randint(1, 3)):
        net.dense(choose.randint(8, 64), **RELU)
    return net


def signal(choose, seed):
    net = Builder((1, choose.randint(40, 160), choose.choice([1, 3, 6])), seed=seed)
    for _ in range(choose.randint(1, 3)):
        net.conv(choose.randint(4, 24), (1, choose.choice([3, 5, 7])), padding="same", **RELU).max_pool((1, 2))
    return net


def picture(choose, seed):
    net = Builder((choose.randint(14, 28), choose.randint(14, 28), choose.choice([1, 3])), seed=seed)
    for _ in range(choose.randint(1, 2)):
        net.conv(choose.randint(4, 16), padding=choose.choice(["same", (0, 0, 0, 0)]), **RELU).max_pool()
    return net


def separable(choose, seed):
    net = Builder((choose.randint(14, 32), choose.randint(10, 24), 1), seed=seed)
    net.conv(choose.randint(6, 24), stride=(2, 2), padding="same", **RELU)
    for _ in range(choose.randint(1, 2)):
        net.depthwise(padding="same", **RELU).conv(choose.randint(8, 32), (1, 1), **RELU)
    return net.average_pool()


def compared(graph, cpu):
    """The steps, the estimate, and the counts by layer: without waits, and with."""
    source = graph.inputs[0]
    inputs = np.random.default_rng(0).integers(256, size=(2, *source.shape)).astype(source.dtype)
    program, model = compile_graph(graph, Options(cpu), inputs), Model(graph)
    files = {file: text.encode() for file, text in render_source(program, model, "nerve").items()}
    with tempfile.TemporaryDirectory(prefix="mcugen-") as folder:
        runner = open_runner(Code("nerve", files, model, program.plan), "emulator", Path(folder), Build())
        profile = runner.profile(inputs)
    waits = sum(each[0] for each in profile.waits.values()) / len(program.options.target.flash)
    return program.steps, sum(each.cycles for each in program.schedule), profile.cycles[0], profile.cycles[0] + waits


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--layers", action="store_true", help="also give each layer's estimate and count")
    options = parser.parse_args()

    errors, per_mac = {cpu: [] for cpu in CPUS}, {cpu: [] for cpu in CPUS}
    for seed in range(options.seed, options.seed + options.count):
        choose, kind = random.Random(seed), (perceptron, signal, picture, separable)[seed % 4]
        graph = kind(choose, seed).dense(choose.randint(2, 10), rounding="twice").graph()
        for cpu in CPUS:
            steps, estimate, bare, counted = compared(graph, cpu)
            errors[cpu].append(estimate / counted.sum() - 1)
            per_mac[cpu].append(bare.sum() / graph.macs())
            line = f"{seed:3} {kind.__name__:11}{cpu:10}{graph.macs():8,} MACs{per_mac[cpu][-1]:6.2f} each"
            layers = (
                f"{step.kernel} {step.cycles:.0f}/{count:.0f}" for step, count in zip(steps, counted, strict=True)
            )
            print(line, f"estimate {errors[cpu][-1]:+6.1%}", *["; ".join(layers)] * options.layers, flush=True)
    for cpu in CPUS:
        sizes = np.abs(errors[cpu])
        print(
            f"{cpu}: {np.sum(sizes <= TOLERANCE)} of {len(sizes)} within {TOLERANCE:.0%}, worst {sizes.max():.1%}; "
            f"cycles per MAC: median {statistics.median(per_mac[cpu]):.2f}, worst {max(per_mac[cpu]):.2f}"
        )
    sys.exit(bool(np.abs(list(errors.values())).max() > TOLERANCE))


if __name__ == "__main__":
    main()
