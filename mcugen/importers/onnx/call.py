"""One ONNX node with its inputs and attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcugen.errors import McugenError
from mcugen.importers.builder import Operand
from mcugen.importers.call import Operands


@dataclass(frozen=True)
class Call(Operands):
    """Reading an attribute removes it, so that any which are left can be refused."""

    attributes: dict[str, Any]
    opset: int
    results: int = 1  # how many the node has

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.pop(name, default)

    def ignore(self, *names: str) -> None:
        for name in names:
            self.get(name)

    def choice(self, name: str, *allowed: Any) -> Any:
        """The first of `allowed` is the default."""
        if (found := self.get(name, allowed[0])) not in allowed:
            raise McugenError(f"{name}={found!r} is not supported")
        return found

    def listed(self, name: str, index: int) -> list[int] | None:
        """Integers that are an attribute in early opsets and an input in later ones."""
        return self.integers(index) if self.has(index) else self.get(name)

    def number(self, name: str, index: int, default: float) -> float:
        return float(self.constant(index).item() if self.has(index) else self.get(name, default))


Handler = Callable[[Call], Operand | list[Operand]]
