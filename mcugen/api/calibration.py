"""The samples that an export is calibrated and judged on, and the form in which its input takes pixels."""

import math
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from mcugen.data import DataOptions, load_samples
from mcugen.data.numbered import Data
from mcugen.errors import McugenError, UsageError
from mcugen.ir.model import Model, Samples
from mcugen.ir.numerics import Array
from mcugen.ir.tensor import shape_text
from mcugen.quantize.coverage import covering
from mcugen.train.calibration import HELD_OUT, covers_too_little, held_out_count
from mcugen.train.scaling import Scaler, in_natural_units

JUDGED_SAMPLES = 10_000  # enough to tell a point of accuracy from chance
STORED_SAMPLES, STORED_BYTES = 100, 64 << 10  # the most that the folder keeps for `verify`
OFF_LEVEL = 0.01  # of the step between two pixel levels; scaled pixels stay closer to one than this


@dataclass(frozen=True, eq=False)
class Calibration:
    model: Model  # whose natural units the samples are in
    samples: Samples | None = None
    held_out: int = 0  # so many of the first samples were not trained on

    def stored(self) -> Model:
        """The model with the few samples that an export keeps. Reports score them, so they are held out if any are."""
        model = replace(self.model, calibration=None, checkpoint={})
        if not self.samples:
            return model
        most = min(STORED_SAMPLES, max(1, STORED_BYTES // self.samples.x[0].nbytes))
        kept = self.samples.take(slice(self.held_out or None))
        kept = kept.take(slice(most)) if model.graph.states else kept.spread(most)  # calls must stay in a row
        training = model.training and model.training | {HELD_OUT: min(self.held_out, len(kept))}
        return replace(model, calibration=kept, training=training)


def calibration_for(
    model: Model, data: Data | Array | None, options: DataOptions | None, quantizes: bool
) -> Calibration:
    """The user's data, or else the model's own samples. `quantizes` says that they will set ranges."""
    span = None if model.takes_bytes else (options and options.pixel_range) or model.reading.pixel_range
    model = model.with_source(reading=msgspec.structs.replace(model.reading, pixel_range=span)) if span else model
    if data is None:
        if quantizes and covers_too_little(model):
            raise UsageError(
                "this model stores samples of too small a part of its training data to set integer ranges: "
                "pass --calibrate DATA with the data that it was trained on, or train it again"
            )
        own = _checked(model, model.calibration) if model.calibration else None
        return Calibration(model, own, held_out_count(model))
    samples = Samples(data) if isinstance(data, np.ndarray) else data
    if not isinstance(samples, Samples) or len(model.sources) > 1 or (span and samples.x.dtype == np.uint8):
        samples = load_samples(samples, model, "calibration", options)
    samples = covering(model.graph, _checked(model, samples), JUDGED_SAMPLES)
    if quantizes and span and len(model.sources) == 1 and (pixels := _as_pixels(samples.x, *span)) is not None:
        return Calibration(_taking_pixels(model, *span), replace(samples, x=pixels))
    return Calibration(model, samples)


def _checked(model: Model, samples: Samples) -> Samples:
    shape = model.graph.input_shape
    if not len(samples) or samples.x[0].size != math.prod(shape):
        raise McugenError(f"the calibration data is {shape_text(samples.x.shape)}, but a sample is {shape_text(shape)}")
    if samples.y is not None and len(samples.y) != len(samples):
        raise McugenError(f"the calibration data has {len(samples):,} samples but {len(samples.y):,} labels")
    if not np.isfinite(samples.x).all():
        raise McugenError("the calibration data holds NaN or infinity: remove those samples")
    return replace(samples, x=samples.x.reshape(len(samples), *shape))


def _as_pixels(x: Array, black: float, white: float) -> Array | None:
    """The bytes that these values were scaled from, if they were."""
    if black == white:
        raise UsageError("--pixel-range takes two different numbers: the values of black and of white")
    levels = (x - np.float32(black)) * np.float32(255 / (white - black))
    pixels = np.rint(levels).clip(0, 255).astype(np.uint8)
    return pixels if np.abs(levels - pixels).max() < OFF_LEVEL else None


def _taking_pixels(model: Model, black: float, white: float) -> Model:
    """The model with the scaling from bytes inside it."""
    spread = np.full(model.graph.input_shape[-1], 255 / (white - black))
    graph = in_natural_units(model.graph, Scaler(-black * spread, spread), None)
    return replace(model, graph=graph).with_source(takes_bytes=True)
