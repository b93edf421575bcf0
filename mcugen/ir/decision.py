"""What `decide` and `push` add to a model's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mcugen.errors import UsageError
from mcugen.ir.graph import Graph, Node, Output
from mcugen.ir.names import Names
from mcugen.ir.numerics import Array
from mcugen.ir.ops.arg_max import INDEX
from mcugen.ir.ops.decide import Decide

MOST_RESULTS = 30_000  # of smoothing or a hold-off, which a 16-bit `int` counts


@dataclass(frozen=True)
class EventRule:
    """When a stream's results become an event."""

    smoothing: int  # results in a row that must give the class
    hold_off: int  # results after an event that are passed over
    confidence: int  # a result with less counts as unknown

    def __post_init__(self) -> None:
        if not (1 <= self.smoothing <= MOST_RESULTS and 0 <= self.hold_off <= MOST_RESULTS):
            raise UsageError(f"--smoothing is 1 to {MOST_RESULTS:,} results, and --hold-off 0 to {MOST_RESULTS:,}")
        if not 0 <= self.confidence <= 100:
            raise UsageError("--min-confidence is 0 to 100")


@dataclass(frozen=True, eq=False, kw_only=True)
class Decision:
    """One more node of a classifier's graph, which `calc` leaves out."""

    op: Decide
    tensors: tuple[str, ...]  # that it reads: the scores, and then any of the input and the last layer's input
    unknown_share: float = 0.0  # of new samples like the known ones: what the thresholds aim to stay under
    samples: int = 0  # that set the thresholds; without any, nothing is unknown
    unknown: int = 0  # how many of those it calls unknown
    labelled: int = 0  # samples that calibrated the confidence; without any, it is the model's own softmax
    events: EventRule | None = None  # of a stream

    def node(self, graph: Graph, kept: Mapping[str, Array]) -> Node:
        """`kept` has the channels that remain of each tensor that was pruned."""
        pairs = zip(self.op.probes, self.tensors[1:], strict=True)
        probes = tuple(probe.for_channels(kept[name]) if name in kept else probe for probe, name in pairs)
        return Node.of(Names(graph.tensors).fresh("decision"), replace(self.op, probes=probes), self.tensors, INDEX)

    def added_to(self, graph: Graph, kept: Mapping[str, Array] | None = None) -> Graph:
        """With the class and the confidence as a last output."""
        node = self.node(graph, kept or {})
        name = Names(output.name for output in graph.outputs).fresh("decision")
        return replace(graph, nodes=(*graph.nodes, node), outputs=(*graph.outputs, Output(name, node.name)))


@dataclass(frozen=True)
class Alarm:
    """Says that an output is a score of anomaly. Its zero point is the threshold, so class 1 is "anomalous"."""

    false_alarms: float  # the share of new normal samples that the threshold aims to stay under
    samples: int  # normal ones that set it, each scored by a model that had not seen it
    alarms: int  # how many of those are above it
    normal: tuple[str, ...] = ()  # the labels of the data that it learnt from, if that had any
