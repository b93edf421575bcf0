"""Gathers every reason why a file cannot be imported, so that one message can give them all."""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.importers.builder import SamplesMix, TooLarge
from mcugen.importers.edges import Edges, OpenSizes, listed
from mcugen.ir.model import Model
from mcugen.ir.tensor import Shape

# What parsers and NumPy raise when a file's numbers point nowhere or do not fit each other.
DAMAGE = (ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError, struct.error)
REMEDIES = {
    "PostProcess|NonMaxSupp|NON_MAX_SUPP": "cut the model before it with {cut}, and decode the boxes yourself",
    "QLinear|Integer|DynamicQuantize": "quantise statically, in QDQ format, or export the float model with --calibrate",
    "^com.microsoft": "import the model as it was before ONNX Runtime optimised it",
}
# Converters break these layers into many operators, but leave the layer's name in theirs.
LAYER_KINDS = {
    "conv_?lstm": "convolutional LSTM",
    "lstm": "LSTM",
    "gru": "GRU",
    "rnn": "RNN",
    "bidirectional": "bidirectional recurrent",
    "attention|attn": "attention",
    "(layer|group|instance)_?norm(alization)?": "normalisation",
    "embedding": "embedding",
    "nms|non_?max_?suppression": "non-maximum suppression",
}
UNSUPPORTED = "this operator is not supported"


@dataclass(frozen=True)
class FileLayer:
    """One of a file's operators."""

    name: str
    kind: str
    shape: Shape = ()  # of its result, as the file sees it, if that is known
    cause: str | None = None  # why it cannot be exported


class Refused(McugenError):
    """A file that can be read, but not exported. `layers` are all of its operators, in running order."""

    def __init__(self, message: str, layers: Sequence[FileLayer] = ()) -> None:
        super().__init__(message)
        self.layers = tuple(layers)


class Refusals:
    def __init__(self) -> None:
        self._met: list[tuple[str, str, Callable[[], Shape], str | None]] = []
        self._general: list[str] = []
        self._any = False

    def add(self, cause: str) -> None:
        """A cause that lies in no one node."""
        self._general.append(cause)
        self._any = True

    def __bool__(self) -> bool:
        return self._any

    @contextmanager
    def of(self, node: str, operator: str, shape: Callable[[], Shape] = tuple) -> Iterator[None]:
        """Note what goes wrong with one node, and carry on. `shape` is asked for its result's, if any node fails."""
        cause = None
        try:
            yield
        except TooLarge:
            raise
        except McugenError as error:
            cause = str(error)
        except DAMAGE:
            cause = "its inputs and attributes do not fit each other"
        self._met.append((node, operator if operator.isprintable() else ascii(operator), shape, cause))
        self._any |= cause is not None

    def check(self) -> None:
        if self:
            layers = [FileLayer(name, kind, shape(), cause) for name, kind, shape, cause in self._met]
            raise _refused(layers, self._general)


def _refused(layers: Sequence[FileLayer], general: Sequence[str]) -> Refused:
    places, wholes = dict[str, list[str]](), dict[str, list[str]]()
    for layer in layers:
        if layer.cause:
            places.setdefault(f"{layer.kind}: {layer.cause}", []).append(layer.name)
            if whole := _whole_layer(layer.name):
                wholes.setdefault(whole[0], []).append(whole[1])
    causes = [f"{cause} (node{'s' * (len(nodes) > 1)} {listed(nodes)})" for cause, nodes in places.items()]
    named = [f"its {kind} layer {listed(list(dict.fromkeys(names)))}" for kind, names in wholes.items()]
    lead = f"{' and '.join(named)} cannot be exported: " if named else ""
    return Refused(lead + "; ".join([*causes, *general]), layers)


def _whole_layer(node: str) -> tuple[str, str] | None:
    """The kind and name of the layer that a node is a piece of. Keras starts a node's name with the model's."""
    for scope in node.partition(";")[0].split("/")[1:-1]:
        for pattern, kind in LAYER_KINDS.items():
            if re.search(f"(?i)(?<![a-z])({pattern})(?![a-z])", scope):
                return kind, scope
    return None


def unsupported(operator: str, inputs: Sequence[str] = ()) -> McugenError:
    """`inputs` are the names of the computed tensors that it reads."""
    cut = " ".join(f"--output {name!r}" for name in inputs[:2]) or "--output"
    remedies = [remedy.format(cut=cut) for pattern, remedy in REMEDIES.items() if re.search(pattern, operator)]
    return McugenError(": ".join([UNSUPPORTED, *remedies[:1]]))


def with_every_cause(read: Callable[[Edges], Model], edges: Edges) -> Model:
    """Where sizes are left open, a trial with made-up ones finds the operators that would be refused next."""
    try:
        return read(edges)
    except OpenSizes as error:
        layers = [FileLayer(name, "input", cause=cause) for name, cause in error.causes.items()]
        try:
            layers += [FileLayer(node.name, node.op.kind) for node in read(error.trial).graph.nodes]
        except Refused as trial:  # any other cause may be the made-up sizes' fault
            causes = (
                each.cause if each.cause and each.cause.startswith(UNSUPPORTED) else None for each in trial.layers
            )
            layers += [FileLayer(each.name, each.kind, (), why) for each, why in zip(trial.layers, causes, strict=True)]
        except McugenError:
            pass
        message = str(_refused(layers[len(error.causes) :], [str(error)]))
        raise Refused(message, layers) from error


def one_sample_if_possible(
    convert: Callable[[int], Model], shapes: list[Shape], convolutions: int, products: int
) -> Model:
    """Import one sample of a net's fixed batch; all of the input for a lone product, or if samples mix."""
    firsts = {shape[0] if len(shape) > 1 else 1 for shape in shapes}
    if len(firsts) == 1 and firsts != {1} and (convolutions or products > 1):
        with suppress(SamplesMix):
            return convert(firsts.pop())
    return convert(1)
