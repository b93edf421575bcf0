"""The files that make an export a library for Arduino, PlatformIO or CMake."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from mcugen.backend.plan.bounds import class_names_ram
from mcugen.backend.ports import Port, ports_of
from mcugen.backend.readings import Readings, Result
from mcugen.emit.environment import render
from mcugen.errors import McugenError
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import split_rows
from mcugen.targets.board import Board

Format = Literal["c", "arduino", "platformio", "cmake"]

SHOWN_VALUES = 16  # an example spells out a stored sample of up to so many values
# Bytes of RAM and of flash beside the model and the board's runtime.
PRINTING_FLOATS = (16, 1_600)
QUEUEING = (24, 500)  # counters, the stack of the example's own functions, and their code
WORDS_BYTES = 18  # an AVR keeps strings in RAM
QUEUE_BYTES, MOST_QUEUED, QUEUED_SAMPLES = 256, 8, 512  # of a sensor's steps; and of sound, 32 ms at 16 kHz


@dataclass(frozen=True)
class Layout:
    sources: str  # where NAME.c and NAME.h go
    templates: dict[str, str]  # by path


_SKETCH = {"examples/{name}_example/{name}_example.ino": "sketch.ino"}
_STREAMING = {"sketch.ino": "streaming_sketch.ino", "main.c": "streaming_main.c"}  # for a model with `push`
LAYOUTS: dict[Format, Layout] = {
    "c": Layout("", {}),
    "arduino": Layout("src/", {"library.properties": "library.properties", **_SKETCH}),
    "platformio": Layout("src/", {"library.json": "library.json", **_SKETCH}),
    "cmake": Layout(
        "src/",
        {"CMakeLists.txt": "CMakeLists.txt", "zephyr/module.yml": "module.yml", "examples/main.c": "main.c"},
    ),
}


class Feed(NamedTuple):
    """How the example fills one input."""

    port: Port
    converts: bool  # whether it quantises readings, one at a time
    sample: Array | None  # stored readings that it spells out


@dataclass(frozen=True)
class Example:
    """What the sketch or main.c does."""

    feeds: tuple[Feed, ...]
    outputs: tuple[Port, ...]
    classifies: bool
    names_class: bool  # not where the names are only 0, 1, 2...: on an AVR they would take RAM
    stream: Readings | None  # with one, it pushes readings
    result: Result

    @classmethod
    def of(cls, model: Model, name: str = "", stride: int = 0) -> Self:
        (inputs, outputs), feeds = ports_of(model.graph, name), []
        stored = split_rows(model.calibration.x[:1], model.graph.inputs) if model.calibration else None
        for at, (port, source) in enumerate(zip(inputs, model.sources, strict=True)):
            converts = port.tensor.quant is not None and (port.scaling is not None or not source.takes_bytes)
            shown = port.tensor.size <= SHOWN_VALUES and (converts or not port.tensor.quant)
            feeds.append(Feed(port, converts, stored[at].astype(np.float32) if stored and shown else None))
        classifies = model.classifies and len(outputs) == 1
        names_class = classifies and any(label != str(index) for index, label in enumerate(model.classes))
        return cls(tuple(feeds), outputs, classifies, names_class, Readings.of(model, stride), Result.of(model, name))

    @property
    def queue_steps(self) -> int:
        """A power of two."""
        assert self.stream
        fitting = min(max(QUEUE_BYTES // self.stream.value("", 1, "").bytes, 2), MOST_QUEUED)
        return QUEUED_SAMPLES if self.stream.signal.is_sound else 1 << fitting.bit_length() - 1

    @property
    def has_sample(self) -> bool:
        """Without one its input is blank, which `decide` would only call unknown."""
        return all(feed.sample is not None for feed in self.feeds)

    @property
    def text_bytes(self) -> int:
        """Of its own words and result, where it decides."""
        decides = self.result.has_alarm or (self.result.has_confidence and (self.stream or self.has_sample))
        return WORDS_BYTES + self.result.value.bytes * (not self.stream) if decides else 0

    @property
    def array_bytes(self) -> int:
        if self.stream:
            printed = 0 if self.classifies else sum(4 * port.tensor.size for port in self.outputs)
            return self.stream.value("", self.queue_steps + 1, "").bytes + self.result.value.bytes + printed
        inputs = sum(feed.port.tensor.bytes for feed in self.feeds)
        readings = sum(feed.sample.nbytes for feed in self.feeds if feed.converts and feed.sample is not None)
        results = sum(port.tensor.bytes + 4 * port.tensor.size * bool(port.tensor.quant) for port in self.outputs)
        return inputs + readings + (0 if self.classifies else results)


def room_beside_example(layout: Layout, model: Model, board: Board, stride: int = 0) -> tuple[int, int]:
    """Bytes of RAM and of flash that the example leaves for the model."""
    memory = board.memory
    if not layout.templates:
        return memory.ram_bytes, memory.flash_bytes
    example = Example.of(model, stride=stride)
    arrays = example.array_bytes + example.text_bytes
    runtime_ram, runtime_flash = board.runtime
    if not example.classifies:
        runtime_ram, runtime_flash = runtime_ram + PRINTING_FLOATS[0], runtime_flash + PRINTING_FLOATS[1]
    if example.stream:
        runtime_ram, runtime_flash = runtime_ram + QUEUEING[0], runtime_flash + QUEUEING[1]
    if arrays + runtime_ram >= memory.ram_bytes:
        raise McugenError(
            f"the example's arrays take {arrays:,} B and its runtime {runtime_ram:,} B, but {board.name} has "
            f"{memory.ram_bytes:,} B of RAM: use --format c, a smaller input or output, or a larger board"
        )
    unused = 0 if example.names_class else class_names_ram(model.classes, board.target)
    return memory.ram_bytes - runtime_ram - arrays + unused, max(memory.flash_bytes - runtime_flash, 1)


def render_project(layout: Layout, model: Model, name: str, stride: int = 0) -> dict[str, str]:
    """The manifests and the example, by path within the export's folder."""
    context = {"name": name, "NAME": name.upper(), "model": model, "example": Example.of(model, name, stride)}
    files = {path: _STREAMING.get(file, file) if stride else file for path, file in layout.templates.items()}
    return {path.format(name=name): render(f"projects/{file}.j2", **context) for path, file in files.items()}
