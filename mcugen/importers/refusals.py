"""Gathers every reason why a file cannot be imported, so that one message can give them all."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mcugen.errors import McugenError
from mcugen.importers.builder import SamplesMix, TooLarge
from mcugen.importers.edges import listed
from mcugen.ir.model import Model
from mcugen.ir.tensor import Shape

# What parsers and NumPy raise when a file's numbers point nowhere or do not fit each other.
DAMAGE = (ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError, struct.error)
REMEDIES = {
    "QLinear|QGemm|Integer|DynamicQuantize": "quantise in QDQ format, or export the float model with --calibrate",
    "^(ArgMax|ARG_MAX)$": "export the scores, and call nerve_classify",
    "^com.microsoft": "import the model as it was before ONNX Runtime optimised it",
}


class Refusals:
    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}

    def add(self, cause: str, node: str | None = None) -> None:
        self._places.setdefault(cause, []).extend([] if node is None else [node])

    def __bool__(self) -> bool:
        return bool(self._places)

    @contextmanager
    def of(self, node: str, operator: str) -> Iterator[None]:
        """Note what goes wrong with one node, and carry on."""
        kind = operator if operator.isprintable() else ascii(operator)
        try:
            yield
        except TooLarge:
            raise
        except McugenError as error:
            self.add(f"{kind}: {error}", node)
        except DAMAGE:
            self.add(f"{kind}: its inputs and attributes do not fit each other", node)

    def check(self) -> None:
        if self._places:
            raise McugenError("; ".join(cause + _at(nodes) for cause, nodes in self._places.items()))


def unsupported(operator: str) -> McugenError:
    remedies = [remedy for pattern, remedy in REMEDIES.items() if re.search(pattern, operator)]
    return McugenError(": ".join(["this operator is not supported", *remedies[:1]]))


def _at(nodes: list[str]) -> str:
    return f" (node{'s' * (len(nodes) > 1)} {listed(nodes)})" if nodes else ""


def one_sample_if_possible(
    convert: Callable[[int], Model], shapes: list[Shape], convolutions: int, products: int
) -> Model:
    """Import one sample of a net's fixed batch; all of the input for a lone product, or if samples mix."""
    firsts = {shape[0] if len(shape) > 1 else 1 for shape in shapes}
    if len(firsts) == 1 and firsts != {1} and (convolutions or products > 1):
        with suppress(SamplesMix):
            return convert(firsts.pop())
    return convert(1)
