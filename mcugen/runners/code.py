"""Generated C with the facts needed to build it and to call it."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mcugen import limits
from mcugen.backend.interface import Interface
from mcugen.backend.manifest import Plan
from mcugen.errors import McugenError
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model
from mcugen.store.export_folder import Export
from mcugen.targets.target import Target

MACS_PER_ELEMENT = 8  # what making one result costs beside its sum


@dataclass(frozen=True, eq=False)
class Code:
    name: str
    files: dict[str, bytes]  # NAME.c and NAME.h
    model: Model  # its graph is the one that was compiled
    plan: Plan
    functions: tuple[str, ...] = ()  # the public ones that it has; none listed: all that this mcugen writes

    @classmethod
    def of(cls, export: Export) -> Self:
        files = {f"{export.name}.c": export.source.read_bytes(), f"{export.name}.h": export.header.read_bytes()}
        if not _fits(export.plan, export.model.graph):
            raise McugenError(f"the record in {export.folder} does not fit its model: export again")
        return cls(export.name, files, export.model, export.plan, export.functions)

    def on(self, cpu: Target) -> Self:
        """With the plan of what this CPU's compiler keeps."""
        return replace(self, plan=self.plan.on(cpu))

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def decision_tensors(self) -> tuple[str, ...]:
        return self.model.decision.tensors if self.model.decision else ()

    @functools.cached_property
    def interface(self) -> Interface:
        whole = Interface.of(self.model, self.name, self.plan)
        return whole.only(self.functions or whole.functions)

    @property
    def work(self) -> int:
        """One inference's rough cost in multiply-accumulates, which sizes sample counts and time limits."""
        other = sum(node.op.other_work(self.graph.shapes[node.name]) for node in self.graph.nodes)
        return self.graph.macs() + other + MACS_PER_ELEMENT * sum(map(self.graph.size, self.graph.shapes))

    def write(self, folder: Path) -> Path:
        """Copy the files to a build folder, which keeps users' paths from compilers. Gives NAME.c."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).write_bytes(text)
        return folder / f"{self.name}.c"


def _fits(plan: Plan, graph: Graph) -> bool:
    """Whether a plan from a file is safe to size buffers and to read traces by."""
    if plan.fallback and not _fits(plan.fallback, graph):
        return False
    if plan.stream and not 0 < plan.stream.stride <= limits.TENSOR_ELEMENTS:
        return False
    return all(0 <= size <= limits.MODEL_BYTES for size in (plan.workspace_bytes, plan.state_bytes)) and all(
        layer.dtype in ("int8", "uint8", "int16", "uint16", "int32", "float32")
        and abs(layer.offset) <= 1 << 16
        and layer.channels != ()
        and all(0 <= channel < graph.shapes[layer.nodes[-1]][-1] for channel in layer.channels or ())
        for layer in plan.layers
    )
