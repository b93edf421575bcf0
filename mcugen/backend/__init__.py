"""From a Graph, which says what is computed, to a Program, which says how."""

from mcugen.backend.fallback import compile_model
from mcugen.backend.options import Options
from mcugen.backend.program import Program, compile_graph

__all__ = ["Options", "Program", "compile_graph", "compile_model"]
