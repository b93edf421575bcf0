"""Architecture files: TOML that lists layers and says how to train them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import msgspec
from msgspec import Meta

from mcugen import limits
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.ops.statistics import STATISTICS, Statistic
from mcugen.toml_file import TOML_FILES, TomlTable, explain, read_toml
from mcugen.train.recipe import Count, Recipe, Share

PRESETS = Path(__file__).parent / "presets"
ANOMALY = "anomaly"  # is trained like a preset, but has no layers to list

Bits = Literal[8, 4, 2]
# One number for both, or rows and columns. msgspec 0.23 crashes on a bounded int in a union with a fixed tuple.
Size = Count | Annotated[tuple[Count, ...], Meta(min_length=2, max_length=2)]
Function = Literal["relu", "relu6", "leaky_relu", "tanh", "sigmoid", "hard_swish", "softmax"]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Hertz = Annotated[float, Meta(ge=0, le=1e12)]
Bands = Annotated[int, Meta(ge=1, le=limits.FRAME_STEPS)]
TreeCount = Annotated[int, Meta(ge=1, le=limits.TRAINED_TREES)]
Leaves = Annotated[int, Meta(ge=2, le=1 << 16)]
Scaling = Literal["standard", "unit", "symmetric", "none"]


class LayerSpec(TomlTable, frozen=True, kw_only=True, tag_field="type"):
    name: Annotated[str, Meta(min_length=1)] | None = None
    input: str | None = None  # by default the layer before
    activation: Function | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Weighted(LayerSpec, frozen=True, kw_only=True):
    bits: Bits | None = None


class DenseLayer(Weighted, frozen=True, kw_only=True, tag="dense"):
    units: Count | None = None  # by default one for each class or target


class Sliding(Weighted, frozen=True, kw_only=True):
    size: Size
    stride: Size = 1
    dilation: Size = 1
    padding: Literal["valid", "same"] = "valid"


class ConvLayer(Sliding, frozen=True, kw_only=True, tag="conv"):
    filters: Count | None = None  # by default one for each class or target
    groups: Count = 1
    connections: tuple[tuple[int, ...], ...] | None = None  # for each filter, the input maps that it reads


class DepthwiseLayer(Sliding, frozen=True, kw_only=True, tag="depthwise"):
    multiplier: Count = 1


class PoolLayer(LayerSpec, frozen=True, kw_only=True):
    size: Size | Literal["global"] = 2
    stride: Size | None = None  # by default the size
    padding: Literal["valid", "same"] = "valid"


class MaxPoolLayer(PoolLayer, frozen=True, tag="max_pool"):
    pass


class AveragePoolLayer(PoolLayer, frozen=True, kw_only=True, tag="average_pool"):
    trained: bool = False  # a weight and a bias for each map, as in LeNet-5


class RecurrentLayer(LayerSpec, frozen=True, kw_only=True):
    units: Count
    every_step: bool = False  # otherwise it gives only its last state
    backwards: bool = False


class GruLayer(RecurrentLayer, frozen=True, tag="gru"):
    pass


class LstmLayer(RecurrentLayer, frozen=True, tag="lstm"):
    pass


class PadLayer(LayerSpec, frozen=True, kw_only=True, tag="pad"):
    size: Size
    value: float = 0.0


class DropoutLayer(LayerSpec, frozen=True, kw_only=True, tag="dropout"):
    rate: Share


class BatchNormLayer(LayerSpec, frozen=True, tag="batch_norm"):
    pass


class AddLayer(LayerSpec, frozen=True, kw_only=True, tag="add"):
    other: str = msgspec.field(name="with")


class ActivationLayer(LayerSpec, frozen=True, kw_only=True, tag="activation"):
    activation: Function


class ConcatLayer(LayerSpec, frozen=True, kw_only=True, tag="concat"):
    other: str = msgspec.field(name="with")


class FeatureLayer(LayerSpec, frozen=True, kw_only=True):
    """It reads the network's input, wherever it stands."""

    frame: Count | None = None  # steps
    hop: Count | None = None


class StatisticsLayer(FeatureLayer, frozen=True, kw_only=True, tag="statistics"):
    measures: tuple[Statistic, ...] = STATISTICS


class SpectralLayer(FeatureLayer, frozen=True, kw_only=True):
    rate: Positive | None = None  # Hz; by default the data's
    floor: Positive = 0.01  # the least power, in squared steps of the 16-bit input


class BandsLayer(SpectralLayer, frozen=True, kw_only=True, tag="bands"):
    bands: Bands | None = None
    low: Hertz = 0.0
    high: Positive | None = None
    floor: Positive = 1.0


class SoundLayer(SpectralLayer, frozen=True, kw_only=True):
    pass


class SpectrumLayer(SoundLayer, frozen=True, tag="spectrum"):
    pass


class MelLayer(SoundLayer, frozen=True, kw_only=True):
    bands: Bands = 40
    low: Hertz = 20.0
    high: Positive | None = None


class LogMelLayer(MelLayer, frozen=True, tag="log_mel"):
    pass


class MfccLayer(MelLayer, frozen=True, kw_only=True, tag="mfcc"):
    coefficients: Count = 10


class TreeLayer(LayerSpec, frozen=True, kw_only=True):
    """The last layer, after nothing but features."""


class ForestLayer(TreeLayer, frozen=True, kw_only=True, tag="forest"):
    trees: TreeCount = 100
    leaves: Leaves | None = None  # the most in a tree
    extra: bool = False  # extremely randomised trees


class BoostingLayer(TreeLayer, frozen=True, kw_only=True, tag="boosting"):
    rounds: TreeCount = 100
    leaves: Leaves = 31
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.1


AnyLayer = (
    DenseLayer
    | ConvLayer
    | DepthwiseLayer
    | MaxPoolLayer
    | AveragePoolLayer
    | GruLayer
    | LstmLayer
    | PadLayer
    | DropoutLayer
    | BatchNormLayer
    | AddLayer
    | ActivationLayer
    | ConcatLayer
    | SpectrumLayer
    | LogMelLayer
    | MfccLayer
    | BandsLayer
    | StatisticsLayer
    | ForestLayer
    | BoostingLayer
)
LAYER_TYPES = [layer.__struct_config__.tag for layer in get_args(AnyLayer)]


class _File(TomlTable, frozen=True, kw_only=True):
    layers: Annotated[list[dict[str, Any]], Meta(min_length=1, max_length=limits.GRAPH_NODES)]
    image_size: tuple[Count, Count] | None = None
    scaling: Scaling | None = None
    training: Recipe = Recipe()


@dataclass(frozen=True)
class Architecture:
    name: str
    layers: tuple[LayerSpec, ...]
    image_size: tuple[int, int] | None  # height and width
    scaling: Scaling | None  # None: `unit` for bytes, `standard` for the rest
    recipe: Recipe

    @property
    def has_trees(self) -> bool:
        return any(isinstance(layer, TreeLayer) for layer in self.layers)

    def with_hidden(self, units: Sequence[int]) -> Self:
        """With these sizes for the hidden dense layers, each otherwise like the first."""
        first = self.layers[0]
        if not isinstance(first, DenseLayer) or [layer.type for layer in self.layers] != ["dense", "dense"]:
            raise UsageError(f"--hidden is for mlp; for {self.name}, set the sizes in a TOML file")
        if min(units, default=1) < 1:
            raise UsageError("--hidden takes sizes of 1 or more, such as 64 or 128,32")
        hidden = (msgspec.structs.replace(first, units=size, name=None) for size in units)
        return replace(self, layers=(*hidden, self.layers[-1]))

    def with_bits(self, bits: int) -> Self:
        """With all weights at this many bits."""
        if bits not in get_args(Bits):
            raise UsageError(f"weights have 8, 4 or 2 bits, not {bits}")
        if self.has_trees:
            raise UsageError(f"{self.name} has no weights: leave out --weight-bits, and give it fewer trees or leaves")
        change = msgspec.structs.replace
        layers = (change(layer, bits=bits) if isinstance(layer, Weighted) else layer for layer in self.layers)
        return replace(self, layers=tuple(layers))

    def without_last_activation(self) -> Self:
        *earlier, last = self.layers
        if isinstance(last, ActivationLayer) and earlier:
            return replace(self, layers=tuple(earlier))
        return replace(self, layers=(*earlier, msgspec.structs.replace(last, activation=None)))


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob(TOML_FILES))


def read_architecture(source: PathLike) -> Architecture:
    """A preset by its name, or a TOML file."""
    path = PRESETS / f"{source}.toml" if source in preset_names() else Path(source)
    if not (path.suffix or path.is_file()):
        raise UsageError(f"{str(source)!r} is no preset: choose {', '.join(preset_names())}, {ANOMALY}, or a TOML file")
    content = read_toml(path, limits.ARCHITECTURE_BYTES)
    try:
        found = msgspec.convert(content, _File)
        layers = tuple(_layer(number, table) for number, table in enumerate(found.layers, 1))
    except msgspec.ValidationError as error:
        raise McugenError(f"{path}: {explain(error)}") from error
    except McugenError as error:
        raise McugenError(f"{path}: {error}") from error
    return Architecture(path.stem, layers, found.image_size, found.scaling, found.training)


def _layer(number: int, table: dict[str, Any]) -> LayerSpec:
    label = f"layer {table.get('name', number)!r}"
    if table.get("type") not in LAYER_TYPES:
        found = f"the unknown type {table['type']!r}" if "type" in table else "no type"
        raise McugenError(f"{label} has {found}; the types are {', '.join(LAYER_TYPES)}")
    try:
        layer: LayerSpec = msgspec.convert(table, AnyLayer)
    except msgspec.ValidationError as error:
        raise McugenError(f"{label} ({table['type']}): {explain(error)}") from error
    return layer
