"""AVR in simavr: cycles by layer for a few kinds of model.

python -m benchmarks.avr
"""

from collections.abc import Iterator

from mcugen.ir.graph import Graph
from tests.graphs import Builder
from tests.support import measure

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


def main() -> None:
    for name, graph in models():
        for level in LEVELS:
            measured = measure(graph, "avr", level=level, worst=True)
            print(f"{name}, {level}, nothing skipped: {measured.cycles / graph.macs():.2f} per MAC\n{measured}\n")


if __name__ == "__main__":
    main()
