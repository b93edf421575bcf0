"""Small synthetic data sets."""

import numpy as np

from mcugen import Samples
from mcugen.data import Dataset
from mcugen.ir import interpreter


def dataset(x, y, classes=("a", "b")):
    """Split 60:20:20; without classes it is a regression."""
    cuts = slice(len(x) * 3 // 5), slice(len(x) * 3 // 5, len(x) * 4 // 5), slice(len(x) * 4 // 5, None)
    task = "classification" if classes else "regression"
    return Dataset(*(Samples(x, y).take(cut) for cut in cuts), task, classes, x.dtype == np.uint8)


def rows(count=500):
    """The class is the XOR of two columns whose units are far apart. A third never changes."""
    unit = np.random.default_rng(0).uniform(-1, 1, (count, 2))
    x = np.column_stack([101_325 + 900 * unit[:, 0], 0.002 * unit[:, 1], np.full(count, 3.3)])
    return dataset(x.astype(np.float32), (unit[:, 0] * unit[:, 1] > 0).astype(np.int64))


def stripes(count=300, shape=(8, 10, 3)):
    """Noisy images whose stripes run across or down."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=count)
    patterns = np.indices(shape)[:2] % 2 * 150
    return dataset((patterns[y] + random.integers(100, size=(count, *shape))).astype(np.uint8), y)


def waves(count=300, length=37):
    """Windows of a slow or a fast wave, at any phase."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=count)
    angles = np.arange(length)[:, None] * (0.3 + 0.6 * y)[:, None, None] + random.uniform(0, 7, (count, 1, 3))
    return dataset((9.8 + np.sin(angles))[:, None].astype(np.float32), y)


def outputs(model, x):
    return interpreter.run(model.graph, interpreter.quantize_input(model.graph, x))[0]


def toml_file(folder, *layers, rest=""):
    path = folder / "net.toml"
    path.write_text("layers = [\n" + "".join(f"  {{ {layer} }},\n" for layer in layers) + f"]\n{rest}\n", "utf-8")
    return path
