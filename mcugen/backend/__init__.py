"""From a Graph, which says what is computed, to a Program, which says how."""

import importlib
from typing import TYPE_CHECKING

_HOMES = {"Options": "options", "Program": "program", "compile_graph": "program", "compile_model": "fallback"}

__all__ = ["Options", "Program", "compile_graph", "compile_model"]

if TYPE_CHECKING:
    from mcugen.backend.fallback import compile_model
    from mcugen.backend.options import Options
    from mcugen.backend.program import Program, compile_graph
else:

    def __getattr__(name: str) -> object:
        """The kernels load only when they are needed, which they are not to run an export."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
