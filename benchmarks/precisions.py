"""Cycles of int16, and of weights under 8 bits, beside those of plain int8. All figures are emulated.

python -m benchmarks.precisions [MODEL.npz...]

Without files it runs four networks with random weights, on noise. A trained model runs on its stored samples.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from mcugen import Samples, load_model
from mcugen.cli.common import say
from mcugen.ir.graph import Graph
from mcugen.ir.interpreter import quantize_input
from mcugen.ir.model import Model
from mcugen.ir.ops import Linear
from mcugen.quantize.precision import convert_model
from tests.graphs import Builder
from tests.support import measure

CPUS = ("cortex-m0", "cortex-m3", "cortex-m4")
SAME = {"padding": "same", "relu": True}
SAMPLES, LARGE_MACS = 4, 500_000  # a large model runs one


def keywords() -> Builder:
    net = Builder((49, 10, 1), "float32").conv(64, (10, 4), (2, 2), **SAME)
    for _ in range(2):
        net.depthwise(**SAME).conv(64, (1, 1), relu=True)
    return net.average_pool((25, 5)).dense(12)


def images() -> Builder:
    net = Builder((16, 16, 3), "float32").conv(16, **SAME).conv(16, **SAME)
    return net.conv(32, stride=(2, 2), **SAME).conv(32, **SAME).max_pool().dense(10)


def sensor() -> Builder:
    net = Builder((1, 100, 3), "float32").conv(8, (1, 5), relu=True).max_pool((1, 2))
    return net.conv(16, (1, 3), relu=True).max_pool((1, 2)).conv(20, (1, 3), relu=True).dense(4)


def dense() -> Builder:
    return Builder((320,), "float32").dense(128, relu=True).dense(128, relu=True).dense(8, relu=True).dense(320)


NETWORKS = {each.__name__: each for each in (keywords, images, sensor, dense)}


def on_noise(graph: Graph) -> Model:
    return Model(graph, calibration=Samples(np.random.default_rng(0).normal(size=(8, *graph.input_shape)).astype("f4")))


def forms(model: Model) -> Iterator[tuple[str, Model, str]]:
    """Plain int8 first."""
    linear = [node for node in model.graph.nodes if isinstance(node.op, Linear) and node.op.bits < 8]
    nodes = (replace(n, op=replace(n.op, bits=8, step=None)) if n in linear else n for n in model.graph.nodes)
    plain = replace(model, graph=replace(model.graph, nodes=tuple(nodes)))
    yield "int8", plain, "int8"
    yield "int16", plain, "int16"
    if linear:
        yield "few bits", model, "int8"


@click.command(help=__doc__.splitlines()[0])
@click.argument("names", nargs=-1)
@click.option("--cpu", "cpus", multiple=True, default=CPUS)
@click.option("--skip", type=click.Choice(["int16", "few bits"]))
@click.option("--layers", is_flag=True, help="Print each layer's kernel and cycles too.")
def main(names: tuple[str, ...], cpus: tuple[str, ...], skip: str | None, layers: bool) -> None:
    for name in names or NETWORKS:
        model, first = on_noise(NETWORKS[name]().graph()) if name in NETWORKS else load_model(name), {}
        samples = model.calibration.spread(64)
        for label, form, precision in (each for each in forms(model) if each[0] != skip):
            graph = convert_model(form, samples, precision, max_loss=100).graph
            inputs = quantize_input(graph, samples.spread(1 if graph.macs() > LARGE_MACS else SAMPLES).x)
            for cpu in cpus:
                found = measure(replace(form, graph=graph, calibration=samples), cpu, inputs)
                ratio = found.cycles / first.setdefault(cpu, found.cycles)
                sizes = f"flash {found.flash:>7,}  RAM {found.ram:>6,}"
                say(f"{Path(name).stem:12}{cpu:11}{label:9}{found.cycles:>12,} {ratio:5.2f}×  {sizes}")
                if layers:
                    click.echo(f"{found}\n")


if __name__ == "__main__":
    main()
