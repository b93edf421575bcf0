"""What a reader is asked for: the user's options, and how the files of an earlier training were read."""

from dataclasses import dataclass, field, fields, replace
from typing import Literal, Self

from mcugen.data.dataset import DataOptions
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import Shape

_LISTS = ("label", "ignore", "keep", "missing", "normal")
_REMEMBERED = ("label", "recording", "decimal", "missing", "window", "stride", "image_size", "color", "pixel_range")


@dataclass(frozen=True, kw_only=True)
class Request(DataOptions):
    labels: Literal["needed", "wanted", "unread"] = "needed"
    shape: Shape | None = None  # the input of the model that the samples are for, channels last
    classes: tuple[str, ...] = ()  # that model's
    reading: Reading = field(default_factory=Reading)  # how its training files were read
    reframe: bool = False  # make image files look like the training images
    in_a_row: bool = False  # the model keeps state, so each window must begin a stride after the last
    anomalies: bool = False  # the samples are for a detector of anomalies, so a table may have no label
    edge_impulse: bool = False  # the files are named as that tool names them, so each is a window

    @classmethod
    def of(cls, options: DataOptions | None, reading: Reading | None = None) -> Self:
        """The options, with `reading` for those left unset."""
        given = {field.name: getattr(options or DataOptions(), field.name) for field in fields(DataOptions)}
        given |= {key: (given[key],) for key in _LISTS if isinstance(given[key], str)}
        request = cls().like(reading or Reading())
        given["missing"] = tuple(dict.fromkeys((*request.missing, *map(str, given["missing"]))))
        return replace(request, **{key: value for key, value in given.items() if value not in (None, ())})

    def like(self, reading: Reading) -> Self:
        """This request for further files, which must be read as earlier ones were."""
        recorded = {key: value for key in _REMEMBERED if (value := getattr(reading, key)) not in (None, ())}
        return replace(self, reading=reading, **recorded)
