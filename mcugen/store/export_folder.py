"""An export on disk: the C, the exact model that it was made from, and a record of both.

NAME.mcugen.json is the record and NAME.mcugen.npz the model, so several exports can share a folder.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from mcugen import limits
from mcugen.backend import Options
from mcugen.backend.interface import Interface
from mcugen.backend.manifest import Plan
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike, locked
from mcugen.ir.model import Model
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.quality import Quality
from mcugen.store.migrations import export_1_to_2, functions_of_version_1
from mcugen.store.model_file import model_bytes, read_model
from mcugen.store.owned_files import Changes, Digests, digest, read_small, replace_files, stays_inside

FORMAT, VERSION = "mcugen export", 2
RECORD, MODEL = ".mcugen.json", ".mcugen.npz"  # each follows the name
UNFINISHED = ".mcugen.unfinished"  # left by a killed export of format version 1, with the digests of both sets of files
FLOAT_MODEL = ".mcugen.float.npz"


@dataclass(frozen=True, eq=False)
class Export:
    folder: Path
    name: str
    source: Path
    header: Path
    model: Model  # the graph that was compiled, with a few stored samples as its calibration
    plan: Plan
    options: Options
    board: str | None = None
    layer_errors: tuple[LayerError, ...] = ()  # empty unless mcugen quantised the model
    quality: Quality | None = None
    source_digest: str | None = None  # of NAME.c as it was written
    float_model: Model | None = None  # what mcugen quantised, which `verify` holds the integers to
    max_loss: float | None = None  # the limit of a collapse that the user set, in percent
    functions: tuple[str, ...] = ()  # the public ones that the C has; none listed: all that this mcugen writes

    @property
    def hash(self) -> str:
        """Of the C as it is on disk now, in hexadecimal."""
        digests = (digest(read_small(path, limits.SOURCE_BYTES)) for path in (self.source, self.header))
        return hashlib.sha256("".join(digests).encode()).hexdigest()


class _Files(msgspec.Struct):
    """The part of a record that every version keeps."""

    format: str
    version: int
    name: str
    files: dict[str, str]  # digests


class _Record(_Files):
    source: str
    header: str
    options: Options
    board: str | None
    quality: Quality | None
    layer_errors: tuple[LayerError, ...]
    plan: Plan
    max_loss: float | None
    functions: tuple[str, ...]


def write_export(export: Export, texts: Mapping[str, str]) -> Changes:
    """Write the C and any project files (by path within the folder), the model and the record."""
    folder, name = export.folder, export.name
    if folder.exists() and not folder.is_dir():
        raise McugenError(f"cannot export to {folder}: it is a file, not a folder")
    files = {path: text.encode() for path, text in texts.items()} | {name + MODEL: model_bytes(export.model)}
    if export.float_model:
        files[name + FLOAT_MODEL] = model_bytes(export.float_model)
    source, header = (path.relative_to(folder).as_posix() for path in (export.source, export.header))
    digests = {path: digest(content) for path, content in files.items()}
    details = export.options, export.board, export.quality, export.layer_errors, export.plan, export.max_loss
    functions = tuple(Interface.of(export.model, name, export.plan).functions)
    whole = _Record(FORMAT, VERSION, name, digests, source, header, *details, functions)
    record = msgspec.to_builtins(whole, enc_hook=_number)
    files = {name + RECORD: (json.dumps(record, indent=1) + "\n").encode()} | files
    editable = set(texts) - {source, header}
    with locked(folder):
        owned = _owned(folder / (name + RECORD), name)
        for path, known in _left_unfinished(folder / (name + UNFINISHED)).items():
            owned[path] = owned.get(path, set()) | known
        changes = replace_files(folder, files, owned, editable, name + RECORD)
        (folder / (name + UNFINISHED)).unlink(missing_ok=True)
    return changes


def _left_unfinished(marker: Path) -> Digests:
    if not marker.exists():
        return {}
    try:
        return msgspec.json.decode(read_small(marker, limits.DESCRIPTION_BYTES), type=Digests)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise McugenError(f"{marker} was not written by this export: move or delete it") from error


def _number(value: Any) -> object:
    """A NumPy scalar as a plain one."""
    return value.item()


def _owned(path: Path, name: str) -> Digests:
    """What the last export of this name wrote. Without its record, that is nothing."""
    if not path.is_file():
        return {}
    content = read_small(path, limits.DESCRIPTION_BYTES)
    try:
        record = msgspec.convert(json.loads(content), _Files)
    except (ValueError, RecursionError, msgspec.ValidationError):
        return {}
    if (record.format, record.name) != (FORMAT, name):
        return {}
    return {file: {known} for file, known in record.files.items()} | {path.name: {digest(content)}}


def read_export(path: PathLike) -> Export:
    """The export in a folder. Where a folder holds several, the path of NAME.c, NAME.h or the record picks one."""
    record_path = _find_record(Path(path))
    folder, name = record_path.parent, record_path.name.removesuffix(RECORD)
    if (folder / (name + UNFINISHED)).exists():
        raise McugenError(f"the last export to {folder} was stopped part way: run `mcugen export` again")
    record = _read_record(record_path, name)
    models = [name + MODEL, *({name + FLOAT_MODEL} & record.files.keys())]
    for needed in (record.source, record.header, *models):
        if not (folder / needed).is_file():
            raise McugenError(
                f"{folder / needed} is missing (was the export stopped part way?): run `mcugen export` again"
            )
    for file in models:
        if digest(read_small(folder / file, limits.MODEL_BYTES)) != record.files.get(file):
            raise McugenError(f"{folder / file} is not the model that was exported: delete it and export again")
    float_model = read_model(folder / models[1]) if models[1:] else None
    model = read_model(folder / (name + MODEL))
    functions = record.functions if record.version == VERSION else functions_of_version_1(model)
    layers = (layer for plan in (record.plan, record.plan.fallback) if plan for layer in plan.layers)
    has_layers = all(layer.nodes and set(layer.nodes) <= model.graph.shapes.keys() for layer in layers)
    if not (has_layers and "calc" in functions):
        raise McugenError(f"{record_path} does not fit its model: export again")
    source, header = folder / record.source, folder / record.header
    details = record.plan, record.options, record.board, record.layer_errors, record.quality
    judging = float_model, record.max_loss, functions
    return Export(folder, name, source, header, model, *details, record.files.get(record.source), *judging)


def export_holding(path: Path) -> Export | None:
    """The export whose folder this is, or whose own copy of the model."""
    record = path.with_name(path.name.removesuffix(MODEL) + RECORD) if path.name.endswith(MODEL) else None
    return read_export(path) if path.is_dir() else read_export(record) if record and record.is_file() else None


def _find_record(path: Path) -> Path:
    if path.is_file():
        record = path.name.partition(".")[0] + RECORD
        found = [folder / record for folder in (path.parent, path.parent.parent) if (folder / record).is_file()][:1]
    elif path.is_dir():
        found = sorted(path.glob(f"[!.]*{RECORD}"))
    else:
        raise McugenError(f"{path} does not exist: `mcugen export MODEL -o DIR` makes an export")
    if not found:
        raise McugenError(f"{path} is not an export: pass the folder that `mcugen export MODEL -o DIR` wrote")
    if len(found) > 1:
        names = ", ".join(record.name.removesuffix(RECORD) for record in found)
        raise UsageError(f"{path} holds several exports ({names}): pick one by its file, such as {found[0]}")
    return found[0]


def _read_record(path: Path, name: str) -> _Record:
    try:
        raw = json.loads(read_small(path, limits.DESCRIPTION_BYTES))
        if (version := msgspec.convert(raw, _Files).version) not in (1, VERSION):
            raise McugenError(f"{path} has format version {version}, and this mcugen reads {VERSION}: update mcugen")
        record = msgspec.convert(export_1_to_2(raw) if version == 1 else raw, _Record)
        plain_name = record.name == name and name.isascii() and name.isidentifier()
        if record.format != FORMAT or not (plain_name and stays_inside(record.source) and stays_inside(record.header)):
            raise ValueError("it names another export's files")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise McugenError(f"{path} is damaged ({error}): export again, to an empty folder") from error
    return record
