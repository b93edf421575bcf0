"""Generated C with the facts needed to build it and to call it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np

from mcugen import limits
from mcugen.backend.manifest import Plan
from mcugen.errors import McugenError
from mcugen.ir.graph import INPUT, Graph
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.store.export_folder import Export

Function = Literal["calc", "calc_r", "classify", "quantize_input", "dequantize_output"]
MACS_PER_ELEMENT = 8  # what making one result costs beside its sum


@dataclass(frozen=True)
class Values:
    """The array that a public function takes or gives."""

    dtype: np.dtype[np.generic]
    count: int

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize

    def pack(self, rows: Array) -> Array:
        """One row of bytes for each sample."""
        return np.ascontiguousarray(rows, self.dtype).reshape(len(rows), self.count).view(np.uint8)

    def unpack(self, data: bytes) -> Array:
        return np.frombuffer(data, self.dtype).reshape(-1, self.count)


@dataclass(frozen=True, eq=False)
class Code:
    name: str
    files: dict[str, bytes]  # NAME.c and NAME.h
    model: Model  # its graph is the one that was compiled
    plan: Plan

    @classmethod
    def of(cls, export: Export) -> Self:
        files = {f"{export.name}.c": export.source.read_bytes(), f"{export.name}.h": export.header.read_bytes()}
        if not _fits(export.plan, export.model.graph):
            raise McugenError(f"the record in {export.folder} does not fit its model: export again")
        return cls(export.name, files, export.model, export.plan)

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def work(self) -> int:
        """One inference's rough cost in multiply-accumulates, which sizes sample counts and time limits."""
        return self.graph.macs() + MACS_PER_ELEMENT * sum(map(self.graph.size, self.graph.shapes))

    def write(self, folder: Path) -> Path:
        """Copy the files to a build folder, which keeps users' paths from compilers. Gives NAME.c."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).write_bytes(text)
        return folder / f"{self.name}.c"

    @property
    def symbols(self) -> list[str]:
        """Of all public functions, `calc` first."""
        names = [*get_args(Function), "quantize_value", *(["class_name"] if self.model.classes else [])]
        return [f"{self.name}_{function}" for function in names]

    def stored(self, tensor: str) -> Values:
        quant = self.graph.quants.get(tensor)
        return Values(np.dtype(quant.dtype if quant else "float32"), self.graph.size(tensor))

    def signature(self, function: Function) -> tuple[Values, Values]:
        """What the function takes and gives."""
        source, result, real = self.stored(INPUT), self.stored(self.graph.output), np.dtype("float32")
        return {
            "calc": (source, result),
            "calc_r": (source, result),
            "classify": (source, Values(np.dtype("int32"), 1)),
            "quantize_input": (Values(real, source.count), source),
            "dequantize_output": (result, Values(real, result.count)),
        }[function]


def _fits(plan: Plan, graph: Graph) -> bool:
    """Whether a plan from a file is safe to size buffers and to read traces by."""
    return 0 <= plan.workspace_bytes <= limits.MODEL_BYTES and all(
        layer.dtype in ("int8", "uint8", "int16", "uint16", "int32", "float32")
        and abs(layer.offset) <= 1 << 16
        and layer.channels != ()
        and all(0 <= channel < graph.shapes[layer.nodes[-1]][-1] for channel in layer.channels or ())
        for layer in plan.layers
    )
