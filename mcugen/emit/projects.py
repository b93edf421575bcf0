"""The files that make an export a library for Arduino, PlatformIO or CMake."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mcugen.backend.plan.bounds import class_names_ram
from mcugen.emit.api import Api
from mcugen.emit.environment import render
from mcugen.errors import McugenError
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.targets.board import Board

Format = Literal["c", "arduino", "platformio", "cmake"]

SHOWN_VALUES = 16  # an example spells out a stored sample of up to so many values
# Bytes of RAM and of flash beside the model, for the core, Serial, an interrupt's stack and the example's own code.
AVR_RUNTIME = (212, 2_000)  # measured with Arduino's core for the Uno
OTHER_RUNTIME = (2_048, 16_384)  # an allowance: cores and C libraries differ
PRINTING_FLOATS = (16, 1_600)


@dataclass(frozen=True)
class Layout:
    sources: str  # where NAME.c and NAME.h go
    templates: dict[str, str]  # by path


_SKETCH = {"examples/{name}_example/{name}_example.ino": "sketch.ino"}
LAYOUTS: dict[Format, Layout] = {
    "c": Layout("", {}),
    "arduino": Layout("src/", {"library.properties": "library.properties", **_SKETCH}),
    "platformio": Layout("src/", {"library.json": "library.json", **_SKETCH}),
    "cmake": Layout(
        "src/",
        {"CMakeLists.txt": "CMakeLists.txt", "zephyr/module.yml": "module.yml", "examples/main.c": "main.c"},
    ),
}


@dataclass(frozen=True)
class Example:
    """What the sketch or main.c does."""

    api: Api
    classifies: bool
    names_class: bool  # not where the names are only 0, 1, 2...: on an AVR they would take RAM
    converts: bool  # whether it quantises readings, one at a time
    sample: Array | None  # stored readings that it spells out

    @classmethod
    def of(cls, model: Model) -> Self:
        api = Api.of(model)
        converts = api.input.quant is not None and (api.input.scaling is not None or not model.takes_bytes)
        shown = api.input.size <= SHOWN_VALUES and (converts or not api.input.quant)
        sample = model.calibration.x[0].astype(np.float32) if model.calibration and shown else None
        names_class = any(name != str(index) for index, name in enumerate(model.classes))
        return cls(api, model.classifies, names_class, converts, sample)

    @property
    def array_bytes(self) -> int:
        source, result = (port.size * np.dtype(port.dtype).itemsize for port in (self.api.input, self.api.output))
        readings = self.sample.nbytes if self.converts and self.sample is not None else 0
        real_results = 4 * self.api.output.size * bool(self.api.output.quant)
        return source + readings + (0 if self.classifies else result + real_results)


def room_beside_example(layout: Layout, model: Model, board: Board) -> tuple[int, int]:
    """Bytes of RAM and of flash that the example leaves for the model."""
    memory = board.memory
    if not layout.templates:
        return memory.ram_bytes, memory.flash_bytes
    example = Example.of(model)
    arrays = example.array_bytes
    runtime_ram, runtime_flash = AVR_RUNTIME if board.target.isa == "avr" else OTHER_RUNTIME
    if not example.classifies:
        runtime_ram, runtime_flash = runtime_ram + PRINTING_FLOATS[0], runtime_flash + PRINTING_FLOATS[1]
    if arrays + runtime_ram >= memory.ram_bytes:
        raise McugenError(
            f"the example's arrays take {arrays:,} B and its runtime {runtime_ram:,} B, but {board.name} has "
            f"{memory.ram_bytes:,} B of RAM: use --format c, a smaller input or output, or a larger board"
        )
    unused = 0 if example.names_class else class_names_ram(model.classes, board.target)
    return memory.ram_bytes - runtime_ram - arrays + unused, max(memory.flash_bytes - runtime_flash, 1)


def render_project(layout: Layout, model: Model, name: str) -> dict[str, str]:
    """The manifests and the example, by path within the export's folder."""
    context = {"name": name, "NAME": name.upper(), "model": model, "example": Example.of(model)}
    return {path.format(name=name): render(f"projects/{file}.j2", **context) for path, file in layout.templates.items()}
