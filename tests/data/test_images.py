import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import mcugen
from mcugen.data import DataOptions, load_dataset, load_samples
from mcugen.data.fitting import fit_source
from tests.data.makers import model_for, model_of, refusal

PIXELS = (np.arange(96).reshape(8, 12) * 2 + 20).astype(np.uint8)
GREY = Image.fromarray(PIXELS)


def read(path, shape=(8, 12, 1), **fields):
    return load_samples(path, model_of(shape, takes_bytes=True, **fields)).x[0]


def folder_of(root, color=False, size=(12, 8), count=7):
    for name, level in ("10", 200), ("2", 100), ("café", 50):
        (root / name / "more").mkdir(parents=True)
        for index in range(count):
            image = Image.new("RGB", size, (level, level, level + color))
            image.save(root / name / ("more" if index else "") / f"{index}.{'PNG' if index % 2 else 'bmp'}")
    return root


@pytest.mark.parametrize("color", [False, True])
def test_a_folder_for_each_class(tmp_path, color):
    folder_of(tmp_path, color)
    for junk in "2/.DS_Store", "2/._0.png", "2/Thumbs.db", "2/notes.txt", "preview.png":
        (tmp_path / junk).write_text("junk")
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.input_shape) == (("2", "10", "café"), (8, 12, 3 if color else 1))
    assert dataset.takes_bytes and np.array_equal(
        dataset.train.x[:, 0, 0, 0], np.array([100, 200, 50])[dataset.train.y]
    )
    assert "passed over 2 other files" in dataset.notes[0]
    assert np.array_equal(load_samples(tmp_path, model_for(dataset)).y, dataset.test.y)


def test_sizes_and_given_parts(tmp_path):
    folder_of(tmp_path / "train", size=(100, 80), count=4)
    folder_of(tmp_path / "Test", color=True, count=2)
    dataset = load_dataset(tmp_path)
    assert (dataset.train.x.shape, dataset.test.x.shape) == ((9, 32, 32, 1), (6, 32, 32, 1))
    assert load_dataset(tmp_path, DataOptions(image_size=(6, 9), color=True)).input_shape == (6, 9, 3)


def test_a_class_of_unreadable_files_is_not_dropped(tmp_path):
    (folder_of(tmp_path) / "dog").mkdir()
    (tmp_path / "dog" / "1.heic").write_text("")
    assert "dog holds no files like" in refusal(load_dataset, tmp_path)


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_every_kind_of_png_gives_the_same_pixels(tmp_path, mode):
    image = Image.fromarray(PIXELS.astype(np.uint16) * 257) if mode == "I;16" else GREY.convert(mode)
    image.save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path / "a.png")[..., 0], PIXELS)
    assert np.array_equal(read(tmp_path / "a.png", (3, 8, 12), channels_first=True), [PIXELS] * 3)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read(tmp_path / "a.png")[..., 0], PIXELS)


@pytest.fixture(scope="module")
def digits():
    dataset = load_dataset("mnist-sample")
    return mcugen.train_model("mlp", dataset, epochs=6), dataset.test.take(slice(60))


def on_paper(pixels):
    """Large, off centre, in blue ink on unevenly lit paper."""
    page = np.zeros((300, 400))
    page[20:160, 230:370] = np.asarray(Image.fromarray(pixels).resize((140, 140), Image.Resampling.BICUBIC)) / 255
    paper = np.linspace(185, 215, 400)[:, None]
    return Image.fromarray((paper + page[..., None] * ((20, 30, 110) - paper)).astype(np.uint8))


def as_alpha(pixels, ink):
    return Image.merge("LA", (Image.new("L", (28, 28), ink), Image.fromarray(pixels))).convert("RGBA")


@pytest.mark.parametrize(
    "draw",
    [Image.fromarray, lambda p: Image.fromarray(255 - p), lambda p: as_alpha(p, 0), lambda p: as_alpha(p, 255)],
    ids=["as trained", "dark on light", "black on nothing", "white on nothing"],
)
def test_a_digit_of_the_training_size_arrives_exactly(tmp_path, digits, draw):
    model, samples = digits
    draw(samples.x[0, ..., 0]).save(tmp_path / "a.png")
    assert np.array_equal(fit_source(tmp_path / "a.png", model, "all", reframe=True).samples.x[0], samples.x[0])


def test_scores_are_those_of_the_bytes_that_a_device_would_get(tmp_path, digits):
    model, samples = digits
    for index, (pixels, label) in enumerate(zip(samples.x[..., 0], samples.y, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(255 - pixels).save(tmp_path / str(label) / f"{index}.png")
    scored = mcugen.evaluate(model, tmp_path)
    assert scored.accuracy < 0.3 and "60 of 60 images are dark on light" in scored.notes[0]
    assert "60 of 60 images inverted" in mcugen.predict(model, tmp_path).notes[0]
    assert "a light figure on black" in model.reading.input_lines(True)[1]
    assert "longer side is 20 pixels" in model.reading.input_lines(True)[2]


def test_an_imported_model_numbers_its_folders_as_text(tmp_path):
    for number in range(12):
        (tmp_path / str(number)).mkdir()
        Image.new("L", (8, 8), number).save(tmp_path / str(number) / "a.png")
    samples = load_samples(tmp_path, model_of((8, 8, 1), 12), options=DataOptions(pixel_range=(0, 255)))
    assert samples.x[samples.y.argsort(), 0, 0, 0].tolist() == [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("channels", [1, 3])
def test_planes_of_pixels_before_a_flatten_take_images(tmp_path, channels):
    GREY.save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path / "a.png", (channels, 8, 12)), [PIXELS] * channels)


def test_photographed_digits_are_read_as_well_as_the_originals(tmp_path, digits):
    model, samples = digits
    for index, pixels in enumerate(samples.x[..., 0]):
        on_paper(pixels).save(tmp_path / f"{index:02}.jpg")
    original = np.mean(mcugen.predict(model, samples.x).indices == samples.y)
    assert np.mean(mcugen.predict(model, tmp_path).indices == samples.y) >= original - 0.05 > 0.8
    assert np.mean(mcugen.predict(model, tmp_path, options=DataOptions(as_is=True)).indices == samples.y) < 0.3


def test_thin_strokes_and_blank_pages(tmp_path, digits):
    page = Image.new("L", (600, 500), "white")
    page.save(tmp_path / "blank.png")
    ImageDraw.Draw(page).ellipse((50, 40, 250, 340), outline="black", width=2)
    page.save(tmp_path / "zero.png")
    assert mcugen.predict(digits[0], tmp_path / "zero.png").classes == ("0",)
    assert not fit_source(tmp_path / "blank.png", digits[0], "all", reframe=True).samples.x.any()


@pytest.mark.parametrize("side", [9000, 60_000])
def test_a_header_that_claims_a_huge_image_is_refused(tmp_path, side):
    GREY.save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    assert "the limit is 67,108,864" in refusal(read, tmp_path / "a.png")


def test_an_image_is_refused_by_a_model_of_something_else(tmp_path):
    GREY.save(tmp_path / "a.png")
    assert "is an image, but the model takes 1×20×3" in refusal(read, tmp_path / "a.png", (1, 20, 3))


@settings(max_examples=150)
@given(
    st.sampled_from(["png", "jpg", "bmp", "gif", "tif", "webp", "pgm"]),
    st.integers(0, 200),
    st.binary(max_size=3),
    st.booleans(),
)
def test_a_damaged_image_is_read_or_refused(tmp_path, suffix, place, junk, cut):
    GREY.save(path := tmp_path / f"a.{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[:place] + junk + (b"" if cut else content[place + len(junk) :]))
    try:
        assert read(path).shape == (8, 12, 1)
    except mcugen.McugenError as error:
        assert str(path) in str(error)


def test_a_class_may_be_called_train(tmp_path):
    for name in "bus", "train":
        (tmp_path / name).mkdir()
        for index in range(4):
            GREY.save(tmp_path / name / f"{index}.png")
    assert load_dataset(tmp_path).classes == ("bus", "train")


@pytest.mark.parametrize("pixels", [PIXELS.astype(np.uint16), PIXELS.astype(np.float32), PIXELS / np.float32(255)])
def test_deep_images_saved_from_arrays(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "a.tif")
    assert np.array_equal(read(tmp_path / "a.tif")[..., 0], PIXELS)
