"""Finds constants that were changed after the export, even ones that no tested input depends on."""

import re

from mcugen.backend import compile_model
from mcugen.emit.source import render_source
from mcugen.store.export_folder import Export
from mcugen.store.owned_files import digest
from mcugen.verify.findings import Failure

ARRAY = re.compile(r"\b(\w+)\[\d*\][\w ]*=\s*\{([^{}]*)\}")
COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
VALUE = re.compile(r"[^,\s]+")


def _arrays(text: str) -> dict[str, list[str]]:
    arrays: dict[str, list[str]] = {}
    for name, body in ARRAY.findall(COMMENT.sub("", text)):
        arrays.setdefault(name, []).extend(VALUE.findall(body))
    return arrays


def original_source(export: Export) -> str | None:
    """A fresh copy of NAME.c, if this mcugen makes the very C that was exported."""
    program = compile_model(export.model, export.options)
    text = render_source(program, export.model, export.name)[f"{export.name}.c"]
    return text if digest(text.encode()) == export.source_digest else None


def changed_constant(export: Export, original: str, source: bytes) -> Failure | None:
    """The first array of the source that differs from the original's."""
    found = _arrays(source.decode(errors="replace"))
    for name, values in _arrays(original).items():
        for index, (ours, theirs) in enumerate(zip(values, found.get(name, ()), strict=False)):
            if ours != theirs:
                what = f"has {theirs:.40}, not {ours}, as value {index}"
                owners = (pair for pair in enumerate(export.plan.layers) if name.startswith(f"{pair[1].function}_"))
                return next((Failure(name, what, None, layer.name, at) for at, layer in owners), Failure(name, what))
    return None
