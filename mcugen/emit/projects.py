"""The files that make an export a library for Arduino, PlatformIO or CMake."""

from dataclasses import dataclass
from typing import Literal

from mcugen.emit.environment import render
from mcugen.ir.graph import INPUT
from mcugen.ir.model import Model

Format = Literal["c", "arduino", "platformio", "cmake"]

SHOWN_VALUES = 16  # an example spells out a stored sample of up to so many values
CONVERTED_VALUES = 64  # and holds up to so many as floats, which an Uno has the RAM for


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


def render_project(layout: Layout, model: Model, name: str) -> dict[str, str]:
    """The manifests and the example, by path within the export's folder."""
    graph, size = model.graph, model.graph.size(INPUT)
    converts = graph.input_scaling is not None or (not model.takes_bytes and size <= CONVERTED_VALUES)
    context = {
        "name": name,
        "NAME": name.upper(),
        "model": model,
        "integer": graph.precision != "float32",
        "converts": converts and graph.precision != "float32",
        "classifies": model.classifies,
        "sample": model.calibration.x[0].ravel().tolist() if model.calibration and size <= SHOWN_VALUES else None,
    }
    return {path.format(name=name): render(f"projects/{file}.j2", **context) for path, file in layout.templates.items()}
