"""The architectures that `train auto` tries: for each kind of data, families that each run from small to large."""

import importlib.util
from dataclasses import dataclass, replace
from typing import Any, Self

import tomli_w

from mcugen import limits
from mcugen.data import Dataset
from mcugen.toml_file import read_toml
from mcugen.train.architecture import PRESETS

Table = dict[str, Any]
WEIGHTED = ("dense", "conv", "depthwise")
FORESTS = ((3, 8), (10, 24), (30, 96), (100, None))  # trees, and the most leaves of each
BOOSTINGS = ((10, 4), (40, 8), (100, 31))  # rounds and leaves
PATIENCE = 60  # epochs; only a small set is stretched to so many
SMALLEST_MAP = 7  # pixels to a side: a generated CNN pools no further
MLP_INPUTS = 4096  # past this, a dense first layer is too large to be worth trying


@dataclass(frozen=True, eq=False)
class Candidate:
    family: str
    size: str
    design: Table  # as an architecture file has it
    bits: int | None = None  # the most that a weight has, if that was lowered

    @property
    def name(self) -> str:
        traits = f", {self.bits}-bit" * bool(self.bits) + ", distilled" * bool(self.teacher)
        return f"{self.family} {self.size}".strip() + traits

    @property
    def teacher(self) -> Any:
        return self.design.get("training", {}).get("teacher")

    @property
    def toml(self) -> str:
        return tomli_w.dumps(self.design)

    @property
    def is_network(self) -> bool:
        return self.design["layers"][-1]["type"] in WEIGHTED

    def trained(self, **settings: Any) -> Self:
        return replace(self, design=self.design | {"training": self.design.get("training", {}) | settings})

    def with_fewer_bits(self) -> Self | None:
        """A first convolution keeps its own: it has few weights, and needs them fine."""
        if not self.is_network or self.bits == 2:
            return None
        bits, layers = 2 if self.bits else 4, self.design["layers"]
        first = next(layer for layer in layers if layer["type"] in WEIGHTED)
        fewer = [
            layer | {"bits": min(bits, layer.get("bits", 8))}
            if layer["type"] == "dense" or (layer["type"] in WEIGHTED and layer is not first)
            else layer
            for layer in layers
        ]
        return replace(self, design=self.design | {"layers": fewer}, bits=bits)


def has_trees() -> bool:
    return importlib.util.find_spec("sklearn") is not None


def is_table(data: Dataset) -> bool:
    return len(data.input_shape) == 1


def families(data: Dataset) -> list[list[Candidate]]:
    if is_table(data):
        found = [[_mlp(())], *_trees(), [_mlp(hidden) for hidden in ((6,), (32,), (128, 64))]]
    elif data.reading.is_sound:
        found = [_widths("keywords", 0.25, 0.5, 1, 1.5, 2)]
    elif data.input_shape[0] == 1:
        found = [*_on_features(), _widths("conv1d", 0.25, 0.5, 1, 2), _widths("gru", 0.5, 1, 2)]
    else:
        height, width, channels = data.input_shape
        found = [[_cnn(width=each, side=min(height, width)) for each in (4, 8, 16, 24)]]
        found += [_widths("tiny-cnn", 0.5, 1), _widths("deep-cnn", 1, 1.5)] if 24 <= height == width <= 32 else []
        found += [[_mlp(()), _mlp((32,))]] if height * width * channels <= MLP_INPUTS else []
    return found


def teacher_for(data: Dataset) -> str | None:
    """The preset from which a network learns where the limits keep it small. Others would take too long to train."""
    if is_table(data):
        return "boosting" if has_trees() else "mlp"
    return "conv1d" if data.input_shape[0] == 1 and not data.reading.is_sound else None


def _preset(name: str) -> Table:
    return read_toml(PRESETS / f"{name}.toml", limits.ARCHITECTURE_BYTES)


def _mlp(hidden: tuple[int, ...], features: tuple[Table, ...] = ()) -> Candidate:
    layers = [*features, *({"type": "dense", "units": units, "activation": "relu"} for units in hidden)]
    design = _preset("mlp") | {"layers": [*layers, {"type": "dense"}]}
    if not hidden:  # nothing to overfit with, and far to go
        return Candidate("linear", "", design).trained(learning_rate=0.02, weight_decay=0.002)
    name = "features + mlp" if features else "mlp"
    return Candidate(name, "-".join(map(str, hidden)), design).trained(patience=PATIENCE)


def _trees(features: tuple[Table, ...] = ()) -> list[list[Candidate]]:
    def candidate(family: str, count: int, leaves: int | None, **keys: Any) -> Candidate:
        layer = keys | ({"leaves": leaves} if leaves else {})
        size = f"{count} of {leaves} leaves" if leaves else str(count)
        return Candidate("features + " * bool(features) + family, size, {"layers": [*features, layer]})

    ladders = [
        [candidate("forest", trees, leaves, type="forest", trees=trees) for trees, leaves in FORESTS],
        [candidate("boosting", rounds, leaves, type="boosting", rounds=rounds) for rounds, leaves in BOOSTINGS],
        [candidate("extra trees", n, leaves, type="forest", trees=n, extra=True) for n, leaves in FORESTS[2:]],
    ]
    return ladders if has_trees() else []


def _on_features() -> list[list[Candidate]]:
    features = ({"type": "bands", "name": "bands"}, {"type": "statistics"}, {"type": "concat", "with": "bands"})
    return [[_mlp((8,), features[1:2]), _mlp((32,), features)], *_trees(features)[:1]]


def _widths(preset: str, *factors: float) -> list[Candidate]:
    """The preset with so many times its filters and units."""
    design = {key: value for key, value in _preset(preset).items() if key != "image_size"}

    def scaled(layer: Table, factor: float) -> Table:
        return layer | {key: max(4, round(layer[key] * factor / 4) * 4) for key in {"filters", "units"} & layer.keys()}

    return [
        Candidate(preset, f"×{factor:g}", design | {"layers": [scaled(layer, factor) for layer in design["layers"]]})
        for factor in factors
    ]


def _cnn(width: int, side: int) -> Candidate:
    """Convolutions that widen as pools shrink the map, and a mean over the last."""
    layers: list[Table] = []
    for stage in range(1, 7):
        stride = 2 if stage == 1 and side > 40 else 1
        layers += [{"type": "conv", "filters": width * min(stage, 4), "size": 3, "stride": stride, "padding": "same"}]
        is_last = side // stride <= SMALLEST_MAP
        layers += [{"type": "max_pool"}] * (not is_last) + [{"type": "batch_norm", "activation": "relu"}]
        if is_last:
            break
        side //= 2 * stride
    layers += [{"type": "average_pool", "size": "global"}, {"type": "dense"}]
    return Candidate("cnn", str(width), {"layers": layers, "training": _preset("tiny-cnn")["training"]})
