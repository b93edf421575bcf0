"""What a reader is asked for: the user's options, and how the files of an earlier training were read."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import msgspec

from mcugen.data.dataset import DataOptions
from mcugen.errors import McugenError
from mcugen.ir.tensor import Shape

_READING: dict[str, Any] = {  # what `Model.reading` may hold
    **dict.fromkeys(("header", "columns", "label"), tuple[str, ...]),
    **dict.fromkeys(("recording", "decimal", "fingerprint", "test_mask"), str),
    **dict.fromkeys(("window", "stride", "extent"), int),
    **dict.fromkeys(("color", "on_black"), bool),
    "image_size": tuple[int, int],
    "ink": float,
}


@dataclass(frozen=True, kw_only=True)
class Request(DataOptions):
    labels: Literal["needed", "wanted", "unread"] = "needed"
    shape: Shape | None = None  # the input of the model that the samples are for, channels last
    header: tuple[str, ...] = ()  # every column of the training table
    columns: tuple[str, ...] = ()  # those that are inputs, in the model's order
    on_black: bool = False  # the training images are light figures on black
    extent: int | None = None  # pixels: the longer side of those figures, where all have the same
    ink: float = 0.0  # their mean pixel, 0 to 255
    fingerprint: str = ""  # of the samples from which the test part was drawn
    test_mask: str = ""  # which of them it holds: a bit each, in base 64

    @classmethod
    def of(cls, options: DataOptions | None, reading: dict[str, Any] | None = None) -> Self:
        """The options, with `reading` for those left unset."""
        given = {field.name: getattr(options or DataOptions(), field.name) for field in fields(DataOptions)}
        given |= {key: (given[key],) for key in ("label", "ignore") if isinstance(given[key], str)}
        chosen = {key: value for key, value in given.items() if value not in (None, ())}
        return replace(cls().like(reading or {}), **chosen)

    def like(self, reading: dict[str, Any]) -> Self:
        """This request for further files, which must be read as earlier ones were."""
        try:
            return replace(
                self, **{key: msgspec.convert(reading[key], _READING[key]) for key in _READING.keys() & reading}
            )
        except msgspec.ValidationError as error:
            raise McugenError(f"the model's record of its data is damaged ({error}): train it again") from error
