"""What `push` takes and gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mcugen.backend.ports import Port, Value, ports_of
from mcugen.ir.model import Model
from mcugen.ir.signal import Signal

BLOCK_BYTES = 256  # of the readings that a harness gives `push_block` at a time
LARGEST_SENT_WINDOW = 8192  # bytes; a board with a larger one is tested through `push` alone


@dataclass(frozen=True, eq=False)
class Result:
    """NAME_result_t, which templates/result.j2 declares and fills in."""

    outputs: tuple[Port, ...]
    has_index: bool
    prefix: str

    @classmethod
    def of(cls, model: Model, prefix: str) -> Self:
        outputs = ports_of(model.graph, prefix)[1]
        return cls(outputs, len(outputs) == 1 and model.task != "regression", prefix)

    def layout(self, has_words: bool = True) -> np.dtype[np.void]:
        """On a 32-bit CPU, or on an AVR."""
        fields: list[tuple[object, ...]] = [(p.name, p.tensor.dtype, (p.tensor.size,)) for p in self.outputs]
        fields += [("index", "int32" if has_words else "int16")] * self.has_index
        return np.dtype(fields, align=has_words)

    @property
    def value(self) -> Value:
        """In words, which any CPU's layout fits."""
        return Value("result", "written", f"{self.prefix}_result_t", "int32", -(-self.layout().itemsize // 4))


@dataclass(frozen=True, eq=False)
class Readings:
    """What `push` takes."""

    signal: Signal
    stride: int
    input_bytes: int

    @classmethod
    def of(cls, model: Model, stride: int) -> Self | None:
        return cls(Signal.of(model), stride, model.graph.inputs[0].bytes) if stride else None

    @property
    def dtype(self) -> str:
        return "int16" if self.signal.is_sound else "float32"

    @property
    def block(self) -> int:
        """The steps that a harness gives `push_block` at a time. They take little room beside the window's integers."""
        step_bytes = self.signal.channels * np.dtype(self.dtype).itemsize
        return max(min(BLOCK_BYTES // step_bytes, self.signal.window // 8) // 2 * 2, 2)

    @property
    def window_travels(self) -> bool:
        """Whether a board is given room for a whole input."""
        return self.input_bytes <= LARGEST_SENT_WINDOW

    def value(self, name: str, steps: int, prefix: str) -> Value:
        return Value(name, "read", f"{prefix}_reading_t", self.dtype, steps * self.signal.channels)


def harness_bytes(model: Model, stride: int) -> tuple[int, int]:
    """Of a board's buffers for what goes in, and for what comes out."""
    graph, stream = model.graph, Readings.of(model, stride)
    given, taken = (sum(tensor.bytes for tensor in side) for side in (graph.inputs, graph.output_tensors))
    if not stream:
        return given, taken
    block, result = stream.value("", stream.block, "").bytes, Result.of(model, "").value.bytes
    return given * stream.window_travels + block + 4, taken + result + 4
