"""What an imported graph says about its use."""

from mcugen.importers.builder import Builder
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.model import Model
from mcugen.ir.ops import Softmax


def described(graph: Graph, builder: Builder) -> Model:
    name = graph.output
    while name not in (INPUT, graph.scores) and not isinstance(graph.by_name[name].op, Softmax):
        name = graph.by_name[name].inputs[0]
    return Model(graph, "classification" if name != graph.scores else None, channels_first=bool(builder.channels_first))
