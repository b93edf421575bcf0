"""Layers of features in an architecture: the input that they need, their operators, and the scale of their results."""

from dataclasses import dataclass, replace

import numpy as np

from mcugen.data import Dataset
from mcugen.errors import McugenError
from mcugen.ir import interpreter
from mcugen.ir.graph import INPUT, Input, InputScaling
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Spectrogram, Statistics
from mcugen.ir.ops.features import SAMPLES, Features
from mcugen.ir.ops.spectrogram import mel_edges, transform_size
from mcugen.train import architecture as spec
from mcugen.train.scaling import learn_scaler

HEADROOM = 4  # readings may lie so many times further from their mean than any did in training
FRAME_SECONDS, HOP_SECONDS = 0.02, 0.02  # of sound, by default; the frame grows to a power of two
FITTED_ELEMENTS = 1 << 23  # of the samples that set the features' centers and spreads
STEADY = 1e-4  # a spread under this share of the feature is only rounding


@dataclass(frozen=True, eq=False)
class FeatureInput:
    """The input of a network that has features. It is 16-bit integers in every precision."""

    source: Input
    rate: float | None = None  # Hz
    examples: Array | None = None  # in natural units

    @classmethod
    def of(cls, architecture: spec.Architecture, data: Dataset) -> "FeatureInput | None":
        """Whole samples of sound stay as they are. Any other channel is scaled to its own range."""
        if not any(isinstance(layer, spec.FeatureLayer) for layer in architecture.layers):
            return None
        x, source = data.train.x, Input(INPUT, data.input_shape, SAMPLES)
        is_sound = any(isinstance(layer, spec.SoundLayer) for layer in architecture.layers)
        if not (is_sound and (x.dtype == np.int16 or all(np.array_equal(SAMPLES.quantize(row), row) for row in x))):
            scaler, rows = learn_scaler(x, architecture.scaling or "standard"), x.reshape(-1, x.shape[-1])
            reach = np.max(np.abs([rows.min(axis=0), rows.max(axis=0)] - scaler.center) / scaler.spread)
            quant = Quant("int16", float(np.float32(HEADROOM * (reach or 1) / SAMPLES.high)), 0)
            scaling = InputScaling(scaler.center.astype(np.float32), (1 / scaler.spread).astype(np.float32))
            source = replace(source, quant=quant, scaling=scaling)
        return cls(source, data.reading.rate_hz, data.train.spread(max(FITTED_ELEMENTS // source.size, 16)).x)

    @property
    def quant(self) -> Quant:
        assert self.source.quant
        return self.source.quant

    def seen(self, samples: Array) -> Array:
        """What the features read for these samples, as floats with the batch last."""
        return np.moveaxis(self.quant.dequantize(interpreter.quantize(self.source, samples)), 0, -1)

    def operator(self, layer: spec.FeatureLayer) -> Features:
        """With each feature's mean at 0 and its deviation at 1, over the examples."""
        op = self._unscaled(layer)
        op.shape(self.source.shape)
        if self.examples is None:
            return op
        found = op.forward([self.seen(self.examples)]).astype(np.float64)
        center, spread = found.mean(axis=(0, 1, 3)), found.std(axis=(0, 1, 3))
        varies = spread > STEADY * np.maximum(np.abs(center), self.quant.scale)
        return replace(op, center=center.astype(np.float32), spread=np.where(varies, spread, 1).astype(np.float32))

    def _unscaled(self, layer: spec.FeatureLayer) -> Features:
        frame, hop = self._framing(layer)
        if isinstance(layer, spec.StatisticsLayer):
            return Statistics(frame=frame, hop=hop, measures=layer.measures)
        assert isinstance(layer, spec.SpectralLayer)
        op = Spectrogram(frame=frame, hop=hop, floor=layer.floor * self.quant.scale**2)
        if isinstance(layer, spec.BandsLayer):
            return replace(op, edges=self._even_edges(layer, max(op.points, 2)), centered=True)
        if isinstance(layer, spec.MelLayer):
            low, high, rate = self._range(layer)
            cepstra = layer.coefficients if isinstance(layer, spec.MfccLayer) else 0
            return replace(op, edges=mel_edges(layer.bands, low, high, rate), triangular=True, cepstra=cepstra)
        return op

    def _framing(self, layer: spec.FeatureLayer) -> tuple[int, int]:
        if not isinstance(layer, spec.SoundLayer):
            frame = layer.frame or self.source.size // self.source.shape[-1]
            return frame, layer.hop or frame
        frame = layer.frame or transform_size(round(FRAME_SECONDS * self._rate(layer)))
        return frame, layer.hop or (max(frame // 2, 1) if layer.frame else round(HOP_SECONDS * self._rate(layer)))

    def _rate(self, layer: spec.SpectralLayer) -> float:
        if not (rate := layer.rate or self.rate):
            raise McugenError("the data does not say how many steps a second it has: give the layer a `rate` in Hz")
        return rate

    def _range(self, layer: spec.MelLayer | spec.BandsLayer) -> tuple[float, float, float]:
        rate = self._rate(layer)
        if not layer.low < (high := layer.high or rate / 2) <= rate / 2:
            raise McugenError(f"`low` must be under `high`, and that at most {rate / 2:g} Hz, which is half the rate")
        return layer.low, high, rate

    def _even_edges(self, layer: spec.BandsLayer, points: int) -> tuple[float, ...]:
        low, high, rate = self._range(layer) if layer.low or layer.high else (0.0, 0.5, 1.0)
        low = max(low / rate, 1 / (2 * points))  # the first bin
        return tuple(np.linspace(low, high / rate, (layer.bands or min(8, points - 1)) + 1).tolist())
