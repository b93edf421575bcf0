"""Small files and models for the data tests."""

import gzip
import struct

import numpy as np
import pytest

from mcugen import McugenError, Model
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.ops import Dense, Reshape


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def write_idx(folder, count=40, dot="-", packed=False):
    """Image i is filled with i, or for testing with i + 100, and its label is i % 4."""
    folder.mkdir(exist_ok=True)
    for part, first in ("train", 0), ("t10k", 100):
        images = np.arange(first, first + count)[:, None, None] * np.ones((6, 5))
        for role, array in (f"images{dot}idx3", images), (f"labels{dot}idx1", np.arange(count) % 4):
            content = gzip.compress(idx_bytes(array)) if packed else idx_bytes(array)
            (folder / f"{part}-{role}-ubyte{'.gz' * packed}").write_bytes(content)
    return folder


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def model_of(shape, outputs=3, **fields):
    """A float model whose outputs are its first inputs."""
    size = int(np.prod(shape))
    dense = Dense(weight=np.eye(outputs, size, dtype=np.float32), bias=np.zeros(outputs, np.float32))
    return Model.of(
        Graph.chain(shape, (Node.of("flat", Reshape((size,)), (INPUT,)), Node.of("out", dense, ("flat",)))), **fields
    )


def model_for(dataset):
    fields = {name: getattr(dataset, name) for name in ("task", "classes", "takes_bytes", "reading")}
    return model_of(dataset.input_shape, dataset.outputs, training={"seed": 0}, **fields)


def parts(dataset):
    return dataset.train, dataset.validation, dataset.test


def refusal(function, *arguments, **keywords):
    """The message, which must be one line."""
    with pytest.raises(McugenError) as caught:
        function(*arguments, **keywords)
    assert "\n" not in str(caught.value)
    return str(caught.value)
