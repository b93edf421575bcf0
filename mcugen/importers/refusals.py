"""Gathers every reason why a file cannot be imported, so that one message can give them all."""

import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mcugen.errors import McugenError
from mcugen.importers.builder import SamplesMix, TooLarge
from mcugen.ir.model import Model
from mcugen.ir.tensor import Shape

# What parsers and NumPy raise when a file's numbers point nowhere or do not fit each other.
DAMAGE = (ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError, struct.error)
NAMES_SHOWN = 8  # for each cause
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

    def only_one(self, what: str, names: list[str]) -> None:
        if len(names) > 1:
            self.add(f"it has {len(names)} {what} ({_listed(names)}), and only one is supported")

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


def not_fixed(name: str, axis: int) -> McugenError:
    return McugenError(f"axis {axis} of {name!r} has no fixed size: export the model with only its batch dynamic")


def _at(nodes: list[str]) -> str:
    return f" (node{'s' * (len(nodes) > 1)} {_listed(nodes)})" if nodes else ""


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more


def one_sample_if_possible(convert: Callable[[int], Model], shape: Shape, convolutions: int, products: int) -> Model:
    """Import one sample of a net's fixed batch; all of the input for a lone product, or if samples mix."""
    if len(shape) > 1 and shape[0] > 1 and (convolutions or products > 1):
        with suppress(SamplesMix):
            return convert(shape[0])
    return convert(1)
