"""How a model's training files became samples: what later files, and a firmware's inputs, must match."""

from typing import Annotated

import msgspec

from mcugen.ir.numerics import Array

Count = Annotated[int, msgspec.Meta(ge=1)]


class Reading(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    header: tuple[str, ...] = ()  # every column of the training table; "" for one with no name
    columns: tuple[str, ...] = ()  # those that give the inputs, in the model's order
    categories: dict[str, tuple[str, ...]] = {}  # the values of each of those that holds text
    label: tuple[str, ...] = ()  # the column of classes, or a regression's targets; empty where names of files say
    recording: str | None = None  # the column that tells one recording from the next
    decimal: str | None = None
    missing: tuple[str, ...] = ()  # what stands for "no value", besides an empty cell

    window: Count | None = None  # rows to a sample
    stride: Count | None = None  # rows from one window to the next; None is half a window
    clock: tuple[str, ...] = ()  # the column that timed the rows, or a date's and a time's
    clock_step: float | None = None  # from row to row: seconds if there is a `rate_hz`, else the clock's own unit
    rate_hz: float | None = None

    image_size: tuple[Count, Count] | None = None  # the height and width to which image files were resized
    color: bool | None = None
    on_black: bool = False  # the images are light figures on black
    on_white: bool = False  # they are dark figures on a light ground
    extent: int | None = None  # pixels: the longer side of the figures, where all have the same and are centred
    ink: float = 0.0  # their mean pixel, 0 to 255
    pixel_range: tuple[float, float] | None = None  # what an imported model takes for black and for white

    fingerprint: str = ""  # of the samples from which the test part was drawn
    test_mask: str = ""  # which of them it holds: a bit each, in base 64
    trained: Array | None = None  # sorted uint64 digests of the samples that were not held out for testing

    @property
    def is_sound(self) -> bool:
        return bool(self.rate_hz and self.window and not self.columns)

    def flagged(self, column: str) -> tuple[str, ...]:
        """The values of a category that have an input each, which is 1 or 0. Two values need only one."""
        values = self.categories[column]
        return values[1:] if len(values) == 2 else values

    @property
    def inputs(self) -> tuple[str, ...]:
        """A name for each value of a row."""
        return tuple(name for column in self.columns for name, _ in self._inputs_of(column))

    def _inputs_of(self, column: str) -> list[tuple[str, str]]:
        """Names, and how to pass each."""
        if column not in self.categories:
            return [(column, column)]
        values = self.categories[column]
        otherwise = f'0 if "{values[0]}"' if len(values) == 2 else "else 0"
        return [(f"{column}={value}", f'1 if {column} is "{value}", {otherwise}') for value in self.flagged(column)]

    def input_lines(self, takes_bytes: bool = False) -> list[str]:
        """What a firmware's author must know about the input, as plain text. Names in it are the user's own."""
        passed = [how for column in self.columns for _, how in self._inputs_of(column)]
        return [
            *self._window_lines(),
            *(f"{index}: {how}" for index, how in enumerate(passed)),
            *self._image_lines(takes_bytes),
        ]

    def _window_lines(self) -> list[str]:
        if not self.window:
            return []
        if self.is_sound:
            return [f"{self.window} samples of sound at {self.rate_hz:.6g} Hz, oldest first; full scale is 32767."]
        pace = f", {self.clock_step:.4g} apart by the clock of the training data" if self.clock_step else ""
        pace = f", sampled at {self.rate_hz:.6g} Hz" if self.rate_hz else pace
        stride = self.stride or max(self.window // 2, 1)
        return [
            f"A window of {self.window} rows, oldest first{pace}.",
            f"In training, a window began every {stride} rows." + " Each row holds:" * bool(self.columns),
        ]

    def _image_lines(self, takes_bytes: bool) -> list[str]:
        lines = []
        if self.image_size:
            pixels = "red, green, blue" if self.color else "grey"
            lines.append(f"The whole picture, stretched to {self.image_size[1]} wide by {self.image_size[0]} high.")
            lines.append(f"Rows run from the top; each pixel is {pixels}.")
        if self.pixel_range and not takes_bytes:
            lines.append(f"In natural units, black is {self.pixel_range[0]:.6g} and white {self.pixel_range[1]:.6g}.")
        elif self.image_size or self.on_black or self.on_white or self.pixel_range:
            lines.append("Black is 0 and white 255.")
        if self.on_black:
            lines.append("Polarity: a light figure on black. Invert dark ink on paper first.")
        if self.on_white:
            lines.append("Polarity: a dark figure on a light ground.")
        if self.extent:
            lines.append(f"Framing: the figure's longer side is {self.extent} pixels, and it is centred by its mass.")
        return lines
