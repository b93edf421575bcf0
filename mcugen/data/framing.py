"""Making a drawing or a photo look like training images such as MNIST's: a light figure, centred on black."""

import numpy as np
from msgspec.structs import replace as amended
from PIL import Image, ImageFilter

from mcugen.ir.numerics import Array
from mcugen.ir.reading import Reading

STUDIED = 1000  # training images
BLACK = 16  # the brightest pixel that counts as background
LIGHT = 127  # the darkest background that surely needs inverting
PAPER = 0.25  # of the figure's contrast: fainter marks are the paper's grain and shadows
ZOOM = 4  # strokes are thickened at this many times the model's resolution


def _background(images: Array) -> Array:
    """The median of the border, for images of shape (..., height, width)."""
    edges = images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]
    return np.asarray(np.median(np.concatenate(edges, axis=-1), axis=-1))


def _span(marks: Array) -> Array:
    """From the first true entry of each row to its last."""
    return np.asarray(marks.shape[-1] - marks[..., ::-1].argmax(axis=-1) - marks.argmax(axis=-1))


def study(x: Array, reading: Reading) -> Reading:
    """The record, with what the training images have in common."""
    if x.dtype != np.uint8 or x.ndim != 4 or x.shape[-1] != 1 or min(x.shape[1:3]) < 8:
        return reading
    images, from_files = x[:: -(-len(x) // STUDIED), ..., 0], reading.image_size is not None
    if np.mean((_background(images) > LIGHT) & _is_dark_on_light(images)) >= 0.95:
        return amended(reading, on_white=True)
    if np.mean(_background(images) <= BLACK) < 0.95 or (from_files and _background(x[..., 0]).max() > LIGHT / 2):
        return reading
    sides = np.maximum(_span(images.max(axis=1) > 0), _span(images.max(axis=2) > 0))
    extent = int(np.median(sides))
    if from_files or np.mean(np.abs(sides - extent) <= 1) < 0.95:  # later files are only resized, as these were
        return amended(reading, on_black=True)
    return amended(reading, on_black=True, extent=extent, ink=round(float(images.mean()), 1))


def _is_dark_on_light(images: Array) -> Array:
    background = _background(images)
    return np.asarray(background - images.min(axis=(-2, -1)) >= images.max(axis=(-2, -1)) - background)


def polarity_notes(x: Array, reading: Reading) -> list[str]:
    """For images that are given to a model as they are, though it was trained on their opposite."""
    images = x[..., 0] if reading.on_black else 255 - x[..., 0]
    count = np.sum((_background(images) > LIGHT) & _is_dark_on_light(images))
    found, trained = ("dark on light", "light on black") if reading.on_black else ("light on dark", "dark on light")
    note = f"{count:,} of {len(x):,} images are {found}, but the training images were {trained}"
    return [f"{note}: they are taken as they are, as a device would take them"] * bool(count)


def reframe(image: Image.Image, size: tuple[int, int], reading: Reading) -> tuple[Image.Image, list[str]]:
    """A grey image as the model expects it, and what was done. One that is already so stays as it is."""
    pixels, done = np.asarray(image), []
    background = float(_background(pixels))
    if _is_dark_on_light(pixels) and background > (BLACK if reading.extent else LIGHT):
        pixels, background, done = 255 - pixels, 255 - background, ["inverted to light on black"]
    contrast = pixels.max() - background
    if not reading.extent or not contrast or (image.size == size and background <= BLACK):
        return Image.fromarray(pixels), done
    levels = np.clip(((np.arange(256) - background) / contrast - PAPER) / (1 - 2 * PAPER), 0, 1)
    figure = Image.fromarray((levels * 255).astype(np.uint8)[pixels])
    extent = min(max(reading.extent, 1), max(size))
    return _centred(figure.crop(figure.getbbox()), size, extent, reading.ink), [*done, "cropped and centred"]


def _centred(figure: Image.Image, size: tuple[int, int], extent: int, ink: float) -> Image.Image:
    """Scale the figure to `extent`, put its centre of mass in the middle, and thicken a thin pen's strokes."""
    scale = extent * ZOOM / max(figure.size)
    sides = max(round(figure.width * scale), 1), max(round(figure.height * scale), 1)
    mass = np.asarray(figure.convert("F").resize(sides, Image.Resampling.BILINEAR))
    mass = mass * (255 / mass.max())
    corner = []
    for profile, side in zip((mass.sum(axis=0), mass.sum(axis=1)), size, strict=True):
        centre = np.average(np.arange(len(profile)), weights=profile)
        corner.append(int(np.clip(round((side + 1) * ZOOM / 2 - centre), 0, max(side * ZOOM - len(profile), 0))))
    canvas = Image.new("L", (size[0] * ZOOM, size[1] * ZOOM))
    canvas.paste(Image.fromarray(mass.astype(np.uint8)), (corner[0], corner[1]))
    for _ in range(ZOOM - 1):
        if np.asarray(canvas).mean() < ink / 2:
            canvas = canvas.filter(ImageFilter.MaxFilter(3))
    return canvas.reduce(ZOOM)
