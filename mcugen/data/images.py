"""Image files as pixels of one size."""

import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageStat

from mcugen import limits
from mcugen.data.framing import polarity_notes, reframe
from mcugen.data.labels import class_key
from mcugen.data.pool import Pool
from mcugen.data.progress import watched
from mcugen.data.request import Request
from mcugen.errors import McugenError
from mcugen.ir.reading import Reading
from mcugen.ir.tensor import shape_text

SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".pbm", ".pnm"}
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")  # not all of Pillow's: EPS would run Ghostscript
LARGEST_KEPT = 64  # pixels to a side; larger images are resized to DEFAULT_SIZE unless a size is asked for
DEFAULT_SIZE = (32, 32)
DETAIL = 512  # pixels to a side that a large JPEG is decoded to at least


def open_image(path: Path, least_side: int = DETAIL) -> Image.Image:
    """The picture as a viewer shows it: upright and opaque, in 8-bit grey or RGB."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(stream, formats=FORMATS)
            image.draft(None, (least_side, least_side))
            limits.check(str(path), image.width * image.height, limits.IMAGE_PIXELS, "pixels")
            ImageOps.exif_transpose(image, in_place=True)
            return _opaque(_eight_bits(image))
        except Image.DecompressionBombError as error:
            raise McugenError(f"{path} has too many pixels; the limit is {limits.IMAGE_PIXELS:,}") from error
        except (OSError, ValueError, SyntaxError, TypeError, EOFError) as error:
            raise McugenError(f"{path} is damaged, or is not a {', '.join(FORMATS)} image") from error


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep pixels to white."""
    if image.mode[0] not in "IF":
        return image
    pixels = np.clip(np.nan_to_num(np.asarray(image, np.float32)), 0, 65535)
    top = pixels.max()
    white = 1 if image.mode == "F" and top <= 1 else 255 if top <= 255 else 65535  # 255: bytes saved from a wider array
    return Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        white_ink = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).extrema[0][0] > 200
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black" if white_ink else "white"), image)
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _wanted(request: Request, first: Path) -> tuple[tuple[int, int], bool | None]:
    """The height and width, and whether in colour (None: if any image has it)."""
    if request.shape is None:
        size = request.image_size or open_image(first).size[::-1]
        return size if request.image_size or max(size) <= LARGEST_KEPT else DEFAULT_SIZE, request.color
    shape = request.shape
    if len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) >= 8 and shape[2] > 3:
        shape = (*shape[1:], shape[0])  # channels first, in a model with no convolution to show it
    if len(shape) == 1 and (side := round(shape[0] ** 0.5)) ** 2 == shape[0] and side >= 8:
        shape = (side, side)  # an imported dense network
    height, width, channels = (*shape, 1, 1)[:3]
    if len(shape) > 3 or min(height, width) == 1 or channels not in (1, 3):
        raise McugenError(f"{first} is an image, but the model takes {shape_text(shape)} values that are not one")
    return (height, width), channels == 3


def read_images(files: Mapping[Path, str | None], request: Request) -> Pool:
    """`files` gives each file's class, or None."""
    paths = list(files)
    (height, width), color = _wanted(request, paths[0])
    limits.check("the set of images", len(paths) * height * width * 3, limits.DATA_BYTES, "bytes")
    x = np.empty((len(paths), height, width, 1 if color is False else 3), np.uint8)
    changes: Counter[str] = Counter()
    known = request.reading
    reframes = request.reframe and not request.as_is and known.on_black and color is False
    for index, path in enumerate(watched(paths)):
        image = open_image(path, max(DETAIL, height, width))
        image = image.convert("L") if color is False else image
        if reframes:
            image, done = reframe(image, (width, height), known)
            changes.update(done)
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            changes[f"resized to {width}×{height}"] += 1
        x[index] = np.asarray(image).reshape(height, width, -1)
    if color is None and np.all(x == x[..., :1]):
        x = x[..., :1].copy()
    names = sorted({name for name in files.values() if name}, key=lambda name: (class_key(name), name))
    places = {name: place for place, name in enumerate(names)}
    notes = [f"{count:,} of {len(paths):,} images {change}" for change, count in changes.items()]
    if notes and len(paths) == 1:
        notes = [f"{paths[0]}: {', '.join(changes)}"]
    if changes.keys() - {f"resized to {width}×{height}"}:
        notes.append("a device must prepare its images in the same way; --as-is shows what it would answer if not")
    elif (known.on_black or known.on_white) and color is False:
        notes += polarity_notes(x, known)
    labelled = names and request.labels != "unread"
    return Pool(
        x=x,
        kind="pictures",
        y=np.array([places[name or ""] for name in files.values()], np.int64) if labelled else None,
        names=tuple(names) if labelled else (),
        from_folders=True,
        origin=lambda index: str(paths[index]),
        reading=Reading(image_size=(height, width), color=x.shape[-1] == 3),
        notes=tuple(notes),
    )
