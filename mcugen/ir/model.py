"""A graph with what its users need to know about it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, Softmax
from mcugen.ir.reading import Reading

Task = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs in natural units, batch first, with class indices or target values where they are known."""

    x: Array
    y: Array | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, index: Array | slice) -> "Samples":
        return Samples(self.x[index], None if self.y is None else self.y[index])

    def spread(self, most: int) -> "Samples":
        """At most so many, in their order, from all over the set; the same ones each time."""
        return self if len(self) <= most else self.take(np.sort(np.random.RandomState(0).permutation(len(self))[:most]))


@dataclass(frozen=True, eq=False)
class Model:
    graph: Graph  # takes natural units: any input scaling is part of it
    task: Task | None = None  # None: an imported model that does not say
    classes: tuple[str, ...] = ()
    takes_bytes: bool = False  # natural inputs are 0 to 255, and an integer export takes them as they are
    channels_first: bool = False  # the input is (channels, height, width) or (channels, length)
    calibration: Samples | None = None  # validation or calibration data; never test data
    reading: Reading = field(default_factory=Reading)  # how files become samples (columns, windows)
    training: dict[str, Any] = field(default_factory=dict)  # JSON: the recipe, curves and test results
    checkpoint: dict[str, Array] = field(default_factory=dict)  # the last epoch's state, for `train --resume`

    def __post_init__(self) -> None:
        if self.classes and len(self.classes) != self.class_count:
            raise McugenError(
                f"{len(self.classes)} class names do not fit {self.graph.size(self.graph.output)} outputs"
            )
        if samples := self.calibration:
            if samples.x[0].size != self.graph.size(INPUT):
                raise McugenError("the calibration samples do not fit the input")
            if samples.y is not None and len(samples.y) != len(samples):
                raise McugenError("the calibration samples and their labels differ in number")

    @property
    def class_count(self) -> int:
        """How many answers `nerve_classify` has. One output stands for two classes."""
        return max(2, self.graph.size(self.graph.output))

    @property
    def classifies(self) -> bool:
        """Whether the model says so, has class names, or ends in a softmax or in one sigmoid output."""
        if self.task or self.classes:
            return self.task != "regression"
        graph, name = self.graph, self.graph.output
        while name != graph.scores:
            op, name = graph.by_name[name].op, graph.by_name[name].inputs[0]
            is_sigmoid = isinstance(op, Activation) and op.function == "sigmoid"
            if isinstance(op, Softmax) or (is_sigmoid and graph.size(name) == 1):
                return True
        return False
