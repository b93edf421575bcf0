"""A graph with what its users need to know about it."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import numpy as np

from mcugen.errors import McugenError
from mcugen.ir.decision import Alarm, Decision
from mcugen.ir.graph import Graph
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Activation, ArgMax, Softmax
from mcugen.ir.reading import Reading

Task = Literal["classification", "regression"]


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs in natural units, batch first, with class indices or target values where they are known."""

    x: Array
    y: Array | None = None
    further_y: tuple[Array | None, ...] = ()  # for the outputs after the first

    def __len__(self) -> int:
        return len(self.x)

    @property
    def labels(self) -> tuple[Array | None, ...]:
        return self.y, *self.further_y

    @property
    def is_labelled(self) -> bool:
        return any(y is not None for y in self.labels)

    def take(self, index: Array | slice) -> "Samples":
        first, *further = (None if y is None else y[index] for y in self.labels)
        return Samples(self.x[index], first, tuple(further))

    def of_output(self, output: int) -> "Samples":
        return Samples(self.x, self.labels[output] if output <= len(self.further_y) else None)

    def spread(self, most: int) -> "Samples":
        """At most so many, in their order, from all over the set; the same ones each time."""
        return self if len(self) <= most else self.take(np.sort(np.random.RandomState(0).permutation(len(self))[:most]))


@dataclass(frozen=True, eq=False)
class Source:
    """Where one input comes from."""

    takes_bytes: bool = False  # natural values are 0 to 255, and an integer export takes them as they are
    channels_first: bool = False  # it is (channels, height, width) or (channels, length)
    reading: Reading = field(default_factory=Reading)  # how files become samples (columns, windows)
    quantized: bool = False  # its file gave it integers, so arrays of that type are taken to be those


@dataclass(frozen=True)
class Head:
    """What one output means."""

    task: Task | None = None  # None: an imported model that does not say
    classes: tuple[str, ...] = ()
    alarm: Alarm | None = None  # of a detector of anomalies


@dataclass(frozen=True, eq=False)
class Model:
    """Labels and data files go with the first output and the first input, which the properties here describe."""

    graph: Graph  # takes natural units: any input scaling is part of it
    sources: tuple[Source, ...] = ()  # one for each input; plain ones if none are given
    heads: tuple[Head, ...] = ()  # likewise, for the outputs
    calibration: Samples | None = None  # never test data
    training: dict[str, Any] = field(default_factory=dict)  # JSON: the recipe, curves and test results
    checkpoint: dict[str, Array] = field(default_factory=dict)  # the last epoch's state, for `train --resume`
    decision: Decision | None = None  # of an exported classifier; it holds for this very graph

    @classmethod
    def of(cls, graph: Graph, task: Task | None = None, classes: tuple[str, ...] = (), **others: Any) -> Self:
        """A model with one input and one output. `others` are fields of its Source, or its own."""
        source = {each.name: others.pop(each.name) for each in fields(Source) if each.name in others}
        return cls(graph, (Source(**source),), (Head(task, classes),), **others)

    def __post_init__(self) -> None:
        graph = self.graph
        object.__setattr__(self, "sources", self.sources or (Source(),) * len(graph.inputs))
        object.__setattr__(self, "heads", self.heads or (Head(),) * len(graph.outputs))
        if (len(self.sources), len(self.heads)) != (len(graph.inputs), len(graph.outputs)):
            raise McugenError("it must describe each of its inputs and outputs once")
        for head, tensor in zip(self.heads, graph.output_tensors, strict=True):
            tensor = graph.tensors[graph.scores_of(tensor.name)]
            if head.classes and len(head.classes) != max(2, tensor.size):
                raise McugenError(f"{len(head.classes)} class names do not fit {tensor.size} outputs")
        if decision := self.decision:
            if len(graph.outputs) > 1 or decision.tensors[:1] != (graph.scores,):
                raise McugenError("its decision does not read its scores")
            decision.added_to(graph)
        if self.alarm and not (graph.output_shape == (1,) and graph.output_tensors[0].dtype == "int16"):
            raise McugenError("a score of anomaly must be one int16")
        if samples := self.calibration:
            if samples.x[0].size != math.prod(graph.input_shape):
                raise McugenError("the calibration samples do not fit the input")
            if samples.y is not None and len(samples.y) != len(samples):
                raise McugenError("the calibration samples and their labels differ in number")

    def with_source(self, **changes: Any) -> Self:
        return replace(self, sources=(replace(self.sources[0], **changes), *self.sources[1:]))

    def with_head(self, **changes: Any) -> Self:
        return replace(self, heads=(replace(self.heads[0], **changes), *self.heads[1:]))

    def by_output(self) -> list[Self]:
        """For each output, the model with that one alone."""
        if len(self.heads) == 1:
            return [self]
        return [
            replace(self, graph=replace(self.graph, outputs=(output,)), heads=(head,), calibration=None)
            for output, head in zip(self.graph.outputs, self.heads, strict=True)
        ]

    @property
    def takes_bytes(self) -> bool:
        return self.sources[0].takes_bytes

    @property
    def channels_first(self) -> bool:
        return self.sources[0].channels_first

    @property
    def reading(self) -> Reading:
        return self.sources[0].reading

    @property
    def task(self) -> Task | None:
        return self.heads[0].task

    @property
    def classes(self) -> tuple[str, ...]:
        return self.heads[0].classes

    @property
    def alarm(self) -> Alarm | None:
        return self.heads[0].alarm

    @property
    def class_count(self) -> int:
        """How many answers `nerve_classify` has. One output stands for two classes."""
        return max(2, self.graph.size(self.graph.scores_of(self.graph.outputs[0].tensor)))

    @property
    def classifies(self) -> bool:
        return self.is_classifier(0)

    def is_classifier(self, output: int) -> bool:
        """Whether this output says so, has class names, or ends in a softmax, an arg max or one sigmoid."""
        head, tensor = self.heads[output], self.graph.output_tensors[output]
        if head.task or head.classes:
            return head.task != "regression"
        return any(
            isinstance(op, Softmax | ArgMax)
            or (isinstance(op, Activation) and op.function == "sigmoid" and tensor.size == 1)
            for op in self.graph.tail(tensor.name)
        )
