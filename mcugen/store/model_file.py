"""mcugen's own model file: an .npz of arrays with a JSON description. Reading one never runs code."""

import dataclasses
import io
import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.files import PathLike, write_whole
from mcugen.ir.decision import Decision
from mcugen.ir.graph import Graph, Input, Node, Output, Result, State
from mcugen.ir.model import Head, Model, Samples, Source
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import OPERATORS
from mcugen.store.migrations import model_1_to_2

FORMAT, VERSION = "mcugen model", 2
DESCRIPTION = "model.json"
ATTRIBUTE_LIMIT = (1 << 31) - 1  # of a size, stride or the like

# What zipfile, json, NumPy and the operators' own checks raise on nonsense.
_DAMAGE = (
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    msgspec.ValidationError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class _Layer(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    kind: str
    inputs: tuple[str, ...]
    quant: Quant | None
    attributes: dict[str, Any]  # the operator's dataclass fields
    further: tuple[Result, ...] = ()  # the results after the first


class _Description(msgspec.Struct, forbid_unknown_fields=True):
    format: str
    version: int
    sources: tuple[Source, ...]
    heads: tuple[Head, ...]
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    states: tuple[State, ...]
    layers: list[_Layer]
    calibration: Samples | None
    training: dict[str, Any]
    checkpoint: dict[str, Array] = {}
    decision: Decision | None = None


_MODEL_FIELDS = [field.name for field in dataclasses.fields(Model) if field.name != "graph"]


def save_model(model: Model, path: PathLike) -> None:
    """Write the model; a failure leaves an earlier file whole."""
    write_whole({Path(path): model_bytes(model)})


def model_bytes(model: Model) -> bytes:
    """The file's content, which depends on the model alone."""
    members: dict[str, bytes] = {}

    def store(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise McugenError(f"a model file cannot hold a {type(value).__name__}")
        name, stream = f"array{len(members)}", io.BytesIO()
        np.save(stream, value.astype(_storable(value.dtype).newbyteorder("<"), order="C"), allow_pickle=False)
        members[f"{name}.npy"] = stream.getvalue()
        return name

    description = msgspec.to_builtins(_describe(model), enc_hook=store)
    members = {DESCRIPTION: json.dumps(description, indent=1).encode(), **members}
    _check_sizes({name: len(content) for name, content in members.items()})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, whatever the clock says
            entry.create_system, entry.external_attr = 3, 0o644 << 16  # the same on Windows
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def _describe(model: Model) -> _Description:
    graph = model.graph
    layers = []
    for node in graph.nodes:
        if node.op.kind not in OPERATORS:
            raise McugenError(f"layer {node.name!r} ({node.op.kind}) exists only in training and cannot be saved")
        attributes = {name: getattr(node.op, name) for name in _attribute_names(type(node.op))}
        layers.append(_Layer(node.name, node.op.kind, node.inputs, node.quant, attributes, node.outputs[1:]))
    return _Description(
        format=FORMAT,
        version=VERSION,
        inputs=graph.inputs,
        outputs=graph.outputs,
        states=graph.states,
        layers=layers,
        **{name: getattr(model, name) for name in _MODEL_FIELDS},
    )


def _attribute_names(operator: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(operator)]


def _storable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise McugenError(f"an array holds {dtype.name}, not plain numbers")
    return dtype


def _check_sizes(sizes: dict[str, int]) -> None:
    limits.check("the unpacked model", sum(sizes.values()), limits.MODEL_BYTES, "bytes")
    limits.check("its description", sizes[DESCRIPTION], limits.DESCRIPTION_BYTES, "bytes")


def read_model(path: PathLike) -> Model:
    """Read a file that `save_model` wrote. Anything else raises McugenError."""
    try:
        stream = Path(path).open("rb")  # noqa: SIM115 (a file that will not open is not a damaged one)
    except OSError as error:
        raise McugenError(f"cannot read {path}: {error.strerror}") from error
    try:
        with stream:
            limits.check("it", stream.seek(0, io.SEEK_END), limits.MODEL_BYTES, "bytes")
            return _Reader(zipfile.ZipFile(stream)).model()
    except McugenError as error:
        raise McugenError(f"cannot load {path}: {error}") from error
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200] or "it ends early"
        raise McugenError(f"{path} is damaged or no mcugen model ({cause}): copy or train it again") from error


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.unread = {entry.filename: entry for entry in archive.infolist()}

    def model(self) -> Model:
        if DESCRIPTION not in self.unread:
            raise McugenError(f"it has no {DESCRIPTION}, so it is no mcugen model; `mcugen train` writes one")
        _check_sizes({name: entry.file_size for name, entry in self.unread.items()})
        raw = json.loads(self._member(DESCRIPTION))
        if not isinstance(raw, dict) or raw.get("format") != FORMAT or not isinstance(raw.get("version"), int):
            raise ValueError("its description names no format and version")
        raw = model_1_to_2(raw) if raw["version"] == 1 else raw
        if raw["version"] != VERSION:
            raise McugenError(f"it has format version {raw['version']}, and this mcugen reads {VERSION}: update mcugen")
        found = msgspec.convert(raw, _Description, dec_hook=self._array)
        nodes = tuple(map(self._node, found.layers))
        graph = Graph(found.inputs, nodes, found.outputs, found.states)
        return Model(graph, **{name: getattr(found, name) for name in _MODEL_FIELDS})

    def _node(self, layer: _Layer) -> Node:
        if layer.kind not in OPERATORS:
            raise McugenError(f"layer {layer.name!r} has the unknown kind {layer.kind!r}: update mcugen")
        operator = OPERATORS[layer.kind]
        if unknown := layer.attributes.keys() - _attribute_names(operator):
            raise McugenError(f"layer {layer.name!r} has the unknown attribute {min(unknown)!r}: update mcugen")
        if _largest_integer(layer.attributes) > ATTRIBUTE_LIMIT:
            raise McugenError(f"layer {layer.name!r} has an attribute past {ATTRIBUTE_LIMIT:,}")
        op = msgspec.convert(layer.attributes, operator, dec_hook=self._array)
        return Node(op, layer.inputs, (Result(layer.name, layer.quant), *layer.further))

    def _member(self, name: str) -> bytes:
        """Each is read once and no further than its stated size, which bounds the memory."""
        if name not in self.unread:
            raise ValueError(f"{name!r} is missing or used twice")
        entry = self.unread.pop(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name!r} is packed in an unknown way")
        with self.archive.open(entry) as stream:
            return stream.read(entry.file_size)

    def _array(self, _expected: type, name: object) -> Array:
        content = self._member(f"{name}.npy")
        stream = io.BytesIO(content)
        np.lib.format.read_magic(stream)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * _storable(dtype).itemsize != len(content) - stream.tell():
            raise ValueError(f"{name!r} does not have the size that it states")
        values = np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran_order else "C")
        return values.astype(dtype.type, order="C")


def _largest_integer(value: object) -> int:
    if isinstance(value, dict | list):
        return max(map(_largest_integer, value.values() if isinstance(value, dict) else value), default=0)
    return abs(value) if isinstance(value, int) else 0
