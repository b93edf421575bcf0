"""The samples that a trained model carries, so that export needs no data."""

import numpy as np

from mcugen.data import Dataset
from mcugen.ir.graph import Graph
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.ir.ops import Affine
from mcugen.quantize.coverage import covering, extreme_samples

MOST_SAMPLES, FEWEST_SAMPLES, MOST_BYTES = 4000, 32, 2 << 20
MOST_SOUND_BYTES = 16 << 20  # 500 seconds at 16 kHz: the thresholds for the unknown need that many words
MOST_VALIDATION = 1000
HELD_OUT = "held_out_samples"  # in `Model.training`: so many of the first stored samples were never trained on


def stored_samples(graph: Graph, data: Dataset) -> tuple[Samples, int]:
    """Samples that cover the training and validation parts, and how many lead that are a fair draw of the latter."""
    room = MOST_SOUND_BYTES if data.reading.is_sound else MOST_BYTES
    most = int(np.clip(room // data.train.x[0].nbytes, FEWEST_SAMPLES, MOST_SAMPLES))
    fair = data.validation.spread(min(MOST_VALIDATION, most // 2))
    parts = [fair, covering(graph, data.train, most - len(fair))]
    if len(fair) < len(data.validation):
        parts.append(data.validation.take(extreme_samples(graph, data.validation.x, 0)))
    labels = [part.y for part in parts if part.y is not None]
    return Samples(np.concatenate([part.x for part in parts]), np.concatenate(labels)), len(fair)


def held_out_count(model: Model) -> int:
    """How many of the model's first stored samples it was not trained on."""
    stored, count = len(model.calibration or ()), model.training.get(HELD_OUT)
    if isinstance(count, int):
        return int(np.clip(count, 0, stored))
    recipe = model.training.get("recipe")  # without a count, all are validation samples
    return stored if isinstance(recipe, dict) and recipe.get("hold_out", True) else 0


def knows_silence(model: Model) -> bool:
    """Whether training taught it to give no score above 0 for background noise."""
    recipe = model.training.get("recipe")
    augment = recipe.get("augment") if isinstance(recipe, dict) else None
    return model.reading.is_sound and isinstance(augment, dict) and bool(augment.get("background"))


def covers_too_little(model: Model) -> bool:
    """Whether a model that stores only validation samples has a scaling that shows them to miss much of its data."""
    if not model.training or HELD_OUT in model.training or not model.calibration:
        return False
    x, y = model.calibration.x, model.calibration.y
    first, last, is_log = model.graph.nodes[0].op, model.graph.nodes[-1].op, x.ndim > 2
    if isinstance(last, Affine) and y is not None and _too_narrow((y - last.offset) / last.gain, is_log):
        return True
    if model.takes_bytes or not isinstance(first, Affine) or (np.all(first.gain == 1) and not first.offset.any()):
        return False
    scaled = x.reshape(-1, len(first.gain)) * first.gain + first.offset
    return _too_narrow(scaled, is_log) and not _fills_a_bounded_scaling(scaled)


def _fills_a_bounded_scaling(scaled: Array) -> bool:
    """Whether the values span 0 to 1 or -1 to 1, as they do under the two scalings that are not standard."""
    low, high = np.median(scaled.min(axis=0)), np.median(scaled.max(axis=0))
    return bool(np.abs(scaled).max() < 1.25 and high > 0.8 and min(abs(low), abs(low + 1)) < 0.15)


def _too_narrow(standard: Array, is_log: bool) -> bool:
    """Training data of mean 0 and deviation 1 has -lowest × highest of 1 or more (the Bhatia-Davis inequality)."""
    lows, highs, shifted = standard.min(axis=0), standard.max(axis=0), np.abs(standard.mean(axis=0)) > 0.5
    short = (-lows * highs < 0.9) & (np.maximum(-lows, highs) > 1e-3)  # a column that never varied is all 0
    if is_log:
        return bool(short.any())
    # Rows were drawn from all over a table unless it has recordings, and a fair draw may miss a long tail.
    return bool(np.any(short & (shifted | ((highs > lows) & (standard.std(axis=0) < 0.1)))))
