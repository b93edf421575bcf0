"""CPU time of an export at one size, then at ten times the weights, the layers and the samples.

python benchmarks/export_speed.py [MODEL...]        (int8 model files to time too)
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from mcugen import Model, Samples, export_model
from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Node

WIDTH = 64


def residual_net(hidden=64, blocks=10, samples=500):
    random, nodes, last = np.random.default_rng(0), [], INPUT

    def dense(inputs, outputs):
        weight = random.normal(0, 0.2 / inputs**0.5, (outputs, inputs)).astype(np.float32)
        return ops.Dense(weight=weight, bias=np.zeros(outputs, np.float32))

    for block in range(blocks):
        nodes += [
            Node.of(f"widen{block}", dense(WIDTH, hidden), (last,)),
            Node.of(f"relu{block}", ops.Clip(), (f"widen{block}",)),
            Node.of(f"narrow{block}", dense(hidden, WIDTH), (f"relu{block}",)),
            Node.of(f"sum{block}", ops.Add(), (last, f"narrow{block}")),
        ]
        last = f"sum{block}"
    return Model(Graph.chain((WIDTH,), tuple(nodes)), calibration=Samples(random.normal(size=(samples, WIDTH))))


def seconds(model, precision):
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        start = time.process_time()
        export_model(model, folder, precision=precision, target="cortex-m4", max_loss=100)
        return f"{time.process_time() - start:8.2f}"


def main():
    precisions = ("float32", "int8", "int16")
    cases = {
        "82,000 weights, 40 layers, 500 samples": residual_net(),
        "10 times the weights": residual_net(hidden=640),
        "10 times the layers": residual_net(blocks=100),
        "10 times the samples": residual_net(samples=5000),
    }
    seconds(residual_net(blocks=1), "int8")  # loads the templates
    print(f"{'seconds':40}", *(f"{precision:>8}" for precision in precisions))
    for name, model in cases.items():
        print(f"{name:40}", *(seconds(model, precision) for precision in precisions))
    for path in map(Path, sys.argv[1:]):
        print(f"{path.name:49}", seconds(path, "int8"))


if __name__ == "__main__":
    main()
