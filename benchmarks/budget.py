"""Fails if a small model's cycles, flash or RAM are worse than those in budget.json. The counts never vary.

Run from the project's top: python -m benchmarks.budget [--record]
The recorded counts are emulated, with the compilers of Debian 12. On rv32imc, cycles are instructions.
"""

import json
import sys
from pathlib import Path

from tests.graphs import Builder
from tests.support import measure

RECORD = Path(__file__).with_suffix(".json")
RELU = {"relu": True, "rounding": "twice"}


def perceptron(precision):
    return Builder((200,), precision, zero_point=-128 * (precision == "int8")).dense(32, **RELU).dense(10).graph()


def pooled(precision):
    net = Builder((16, 16, 1), precision).conv(4, (5, 5)).activation().max_pool()
    return net.conv(8, connected=0.6).activation().max_pool().dense(10).graph()


def separable(precision):
    net = Builder((12, 12, 3), precision).conv(16, stride=(2, 2), padding="same", **RELU)
    block = net.last
    net.depthwise(padding="same", **RELU).conv(16, (1, 1), rounding="twice").add(block).clip()
    return net.average_pool().dense(4).softmax().graph()


BUILDS = [
    *[("int8", cpu, "speed", "-O2") for cpu in ("cortex-m0", "cortex-m3", "cortex-m4", "rv32imc", "avr")],
    ("int8", "cortex-m55", "speed", "-O2"),
    ("int8", "cortex-m0", "memory", "-Os"),
    ("float32", "cortex-m4", "speed", "-O2"),
    ("int16", "cortex-m4", "speed", "-O2"),
]


def counts():
    for model in (perceptron, pooled, separable):
        for precision, cpu, optimize, level in BUILDS:
            graph = model(precision)
            found = measure(graph, cpu, None, optimize, level)
            name = f"{model.__name__} {precision} {cpu} {optimize} {level}"
            yield name, {"cycles": found.cycles, "flash": found.flash, "ram": found.ram}


def main() -> None:
    now = dict(counts())
    if "--record" in sys.argv:
        lines = (f"  {json.dumps(name)}: {json.dumps(figures)}" for name, figures in now.items())
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    recorded = json.loads(RECORD.read_text())
    worse = [
        f"{name}: {what} rose from {recorded[name][what]:,} to {count:,}"
        for name, figures in now.items()
        for what, count in figures.items()
        if count > recorded[name][what]
    ]
    print("\n".join(worse) or f"{len(now)} builds are within their budgets")
    sys.exit(bool(worse))


if __name__ == "__main__":
    main()
