"""What `push` takes, and what it and `decide` give."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcugen.backend.ports import Port, Value, ports_of
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.signal import Signal

BLOCK_BYTES = 256  # of the readings that a harness gives `push_block` at a time
LARGEST_SENT_WINDOW = 8192  # bytes; a board with a larger one is tested through `push` alone


@dataclass(frozen=True, eq=False)
class Result:
    """NAME_result_t, which templates/result.j2 declares and fills in."""

    outputs: tuple[Port, ...]
    prefix: str
    has_index: bool
    has_confidence: bool
    has_event: bool
    has_alarm: bool

    @classmethod
    def of(cls, model: Model, prefix: str) -> Self:
        outputs, decision = ports_of(model.graph, prefix)[1], model.decision
        has_index = len(outputs) == 1 and model.task != "regression" and not model.alarm
        return cls(outputs, prefix, has_index, bool(decision), bool(decision and decision.events), bool(model.alarm))

    @property
    def judges(self) -> bool:
        """Whether it says more than `calc` and `classify` do."""
        return self.has_confidence or self.has_alarm

    def layout(self, has_words: bool = True) -> np.dtype[np.void]:
        """On a 32-bit CPU, or on an AVR."""
        fields: list[tuple[object, ...]] = [(p.name, p.tensor.dtype, (p.tensor.size,)) for p in self.outputs]
        whole = "int32" if has_words else "int16"
        fields += [("index", whole)] * self.has_index + [("confidence", "uint8")] * self.has_confidence
        fields += [("event", whole)] * self.has_event + [("score", "int16"), ("anomalous", "uint8")] * self.has_alarm
        return np.dtype(fields, align=has_words)

    def records(self, replies: Iterable[bytes], has_words: bool) -> Array:
        """From replies that each begin with one."""
        layout = self.layout(has_words)
        return np.frombuffer(b"".join(reply[: layout.itemsize] for reply in replies), layout)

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
    result = Result.of(model, "")
    taken += (result.value.bytes + 4) * bool(stream or result.judges)
    return given * stream.window_travels + stream.value("", stream.block, "").bytes + 4 if stream else given, taken
