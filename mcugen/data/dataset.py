"""Data as the trainer takes it, and the choices about how files become samples."""

import math
from dataclasses import dataclass, field

from mcugen import limits
from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Samples, Task
from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import Shape


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    task: Task = "classification"
    label: tuple[str, ...] | str = ()  # a table's label column, or a regression's targets; by default the last
    ignore: tuple[str, ...] | str = ()  # columns to leave out
    keep: tuple[str, ...] | str = ()  # columns that are inputs, though they look like clocks, ids or outcomes
    missing: tuple[str, ...] | str = ()  # cells that stand for no value, such as "-200"; their rows are left out
    normal: tuple[str, ...] | str = ()  # for a detector of anomalies: the labels of the normal samples
    recording: str | None = None  # the column that tells one recording from the next
    window: int | None = None  # rows, or samples of sound, to a window
    stride: int | None = None  # rows from one window to the next; by default half a window
    rate: int | None = None  # Hz, to which sound is resampled; by default its own, up to 16,000
    decimal: str | None = None  # "." or ","; needed only where a table's numbers could be read either way
    encoding: str | None = None  # the code page of tables that are not Unicode
    image_size: tuple[int, int] | None = None  # the height and width to which image files are resized
    color: bool | None = None  # None: colour if any image file has it
    pixel_range: tuple[float, float] | None = None  # what an imported model takes for black and for white
    as_is: bool = False  # for `predict`: never invert or centre an image to make it look like the training images
    test_data: PathLike | None = None  # a separate test set
    validation_share: float | None = None  # None: 15%, up to 3,000 samples
    test_share: float = 0.15  # where there is no test set

    def __post_init__(self) -> None:
        if any(size is not None and size < 1 for size in (self.window, self.stride, *(self.image_size or ()))):
            raise UsageError("--window, --stride and --image-size must be at least 1")
        if self.rate is not None and not 1 <= self.rate <= limits.SOUND_RATE_HZ:
            raise UsageError(f"--rate is in Hz, from 1 to {limits.SOUND_RATE_HZ:,}")
        if not (0 <= self.test_share < 0.5 and (self.validation_share is None or 0 < self.validation_share < 0.5)):
            raise UsageError("--validation-share must be above 0, and it and --test-share under 0.5")
        if self.task not in ("classification", "regression") or self.decimal not in (None, ".", ","):
            raise UsageError("--task is classification or regression, and --decimal is . or ,")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise UsageError(f"--encoding takes a name such as cp1250 or shift_jis, not {self.encoding!r}") from error
        if not all(map(math.isfinite, self.pixel_range or ())):
            raise UsageError("--pixel-range takes two finite numbers")


@dataclass(frozen=True, eq=False)
class Dataset:
    """x is channels last: images (H, W, C), windows (1, N, C), rows (C,), sound (1, N, 1).

    It is uint8 if `takes_bytes`, int16 for sound, and otherwise float32.
    y holds int64 class indices, or float32 targets of shape (samples, targets).
    """

    train: Samples
    validation: Samples
    test: Samples | None
    task: Task
    classes: tuple[str, ...]  # empty for a regression
    takes_bytes: bool
    reading: Reading = field(default_factory=Reading)  # what reads later files in the same way
    notes: tuple[str, ...] = ()  # what the user should know of how the files were read
    noise: tuple[Array, ...] = ()  # recordings of sound that belongs to no class
    folds: "tuple[Dataset, ...]" = ()  # if asked for: all but the test part, split again so that each tests on a share

    @property
    def input_shape(self) -> Shape:
        return tuple(self.train.x.shape[1:])

    @property
    def outputs(self) -> int:
        assert self.train.y is not None
        return len(self.classes) or int(self.train.y.shape[1])
