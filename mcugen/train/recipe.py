"""How a network is trained: the [training] table of an architecture file."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from mcugen import limits
from mcugen.errors import UsageError
from mcugen.toml_file import TomlTable, explain

Count = Annotated[int, Meta(ge=1, le=1 << 20)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Amount = Annotated[float, Meta(ge=0, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e30)]
Optimizer = Literal["adam", "sgd", "muon"]
Schedule = Literal["cosine", "linear", "exponential", "constant"]

WARM_UP = 0.05  # the share of a cosine or linear schedule in which the rate rises
MOST_ADDED_EPOCHS = 300


class Augment(TomlTable, frozen=True, kw_only=True):
    """Random changes to training images or sound, each up to the given amount either way."""

    shift: Share = 0.0  # of the width and height
    rotate: Annotated[float, Meta(ge=0, le=180)] = 0.0  # degrees
    zoom: Share = 0.0
    bend: Share = 0.0  # a smooth distortion, as a share of the width and height
    flip: bool = False  # left to right
    fade: Share = 0.0  # the last share of the run, which sees the images as they are

    slide: bool = False  # a sound lies anywhere in its window
    gain: Annotated[float, Meta(ge=0, le=90)] = 0.0  # dB
    speed: Annotated[float, Meta(ge=0, le=0.5)] = 0.0  # and so pitch, as a share
    tilt: Share = 0.0  # towards bass or treble: the weight of the sample before
    noise: Annotated[float, Meta(ge=0, le=1)] = 0.0  # the share of the clips that get some
    background: Annotated[float, Meta(ge=0, le=0.9)] = 0.0  # the share of a batch that is of no class

    @property
    def warps(self) -> bool:
        return any((self.shift, self.rotate, self.zoom, self.bend, self.flip))

    @property
    def mixes(self) -> bool:
        return any((self.slide, self.gain, self.speed, self.tilt, self.noise, self.background))


class Recipe(TomlTable, frozen=True, kw_only=True):
    epochs: Annotated[int, Meta(ge=1, le=limits.EPOCHS)] = 20
    min_steps: Annotated[int, Meta(ge=0)] = 2000  # a small data set gets more epochs, to reach this many batches
    batch_size: Count = 64
    optimizer: Optimizer = "adam"
    learning_rate: Positive = 0.003  # at its peak
    momentum: Share = 0.9
    schedule: Schedule = "cosine"
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.85  # of the exponential schedule, for each epoch
    weight_decay: Amount = 0.01
    loss: Literal["cross_entropy", "squared"] = "cross_entropy"  # of a classifier
    label_smoothing: Share = 0.0
    class_weights: Literal["balanced"] | dict[str, Positive] | None = None
    patience: Count | None = None  # stop after this many epochs without a lower validation loss
    hold_out: bool = True  # False: train on the validation samples too
    init: Literal["lecun", "glorot"] = "lecun"
    augment: Augment = Augment()
    teacher: str | None = None  # a model file, or an architecture that is trained first on the same samples
    teacher_share: Annotated[float, Meta(gt=0, le=1)] = 0.7  # of the loss; the labels have the rest
    temperature: Annotated[float, Meta(ge=1, le=100)] = 2.0  # divides both models' scores before their softmax

    def changed(self, settings: Mapping[str, Any]) -> "Recipe":
        """With these settings in place of its own. A number of epochs is then exact."""
        exact = {"min_steps": 0} if "epochs" in settings else {}
        try:
            return msgspec.convert(msgspec.to_builtins(self) | exact | dict(settings), Recipe)
        except msgspec.ValidationError as error:
            raise UsageError(f"a training setting is wrong: {explain(error)}") from error

    def for_samples(self, count: int) -> "Recipe":
        """With the epochs that a training set of this size needs."""
        wanted = min(math.ceil(self.min_steps / math.ceil(count / self.batch_size)), MOST_ADDED_EPOCHS)
        return self.changed({"epochs": max(self.epochs, wanted)})

    def rate(self, epoch: int, progress: float) -> float:
        """The learning rate in an epoch (from 0), at a share of the whole run."""
        if self.schedule in ("exponential", "constant"):
            return self.learning_rate * (self.decay**epoch if self.schedule == "exponential" else 1)
        if progress < WARM_UP:
            return self.learning_rate * progress / WARM_UP
        left = (1 - progress) / (1 - WARM_UP)
        return self.learning_rate * (left if self.schedule == "linear" else math.sin(left * math.pi / 2) ** 2)


CLASSIC = Recipe(
    epochs=8,
    min_steps=0,
    batch_size=10,
    optimizer="sgd",
    learning_rate=0.01 * math.sqrt(10),
    momentum=0.0,
    schedule="exponential",
    weight_decay=0.0,
    loss="squared",
    label_smoothing=0.2,
    hold_out=False,
    init="glorot",
)
