"""One operator of a file, with its inputs."""

from dataclasses import dataclass

from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Fixed, Operand
from mcugen.ir.numerics import Array


@dataclass(frozen=True)
class Operands:
    builder: Builder
    inputs: list[Operand | None]  # None for one that is left out

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def tensor(self, index: int) -> Operand:
        if not self.has(index):
            raise McugenError(f"its input {index} is missing")
        tensor = self.inputs[index]
        assert tensor
        return tensor

    @property
    def tensors(self) -> list[Operand]:
        return [self.tensor(index) for index in range(len(self.inputs))]

    @property
    def value(self) -> Computed:
        if not isinstance(value := self.tensor(0), Computed):
            raise McugenError("its first input must depend on the model's input")
        return value

    def fixed(self, index: int) -> Fixed:
        if not isinstance(tensor := self.tensor(index), Fixed):
            raise McugenError(f"its input {index} must be a constant")
        return tensor

    def constant(self, index: int) -> Array:
        return self.fixed(index).values

    def integers(self, index: int) -> list[int]:
        return [int(number) for number in self.constant(index).ravel()]
