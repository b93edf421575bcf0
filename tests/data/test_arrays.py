import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcugen
from mcugen import limits
from mcugen.data import DataOptions, load_dataset, load_samples
from mcugen.ir.reading import Reading
from tests import needs
from tests.data.makers import model_for, model_of, refusal, write_idx

Y = np.arange(30) % 3


@pytest.fixture
def saved(tmp_path):
    def save(**arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return tmp_path / "data.npz"

    return save


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((), float, (1,)),
        ((5,), int, (5,)),
        ((50, 3), float, (1, 50, 3)),
        ((8, 8), float, (8, 8, 1)),
        ((12, 20), np.uint8, (12, 20, 1)),
        ((1, 8, 8), np.uint8, (8, 8, 1)),
        ((6, 8, 3), np.uint8, (6, 8, 3)),
        ((4,), np.int8, (4,)),
    ],
)
def test_shapes_and_types(saved, shape, dtype, expected):
    path = saved(x=np.arange(30 * np.prod(shape)).reshape(30, *shape).astype(dtype), y=Y)
    dataset = load_dataset(path)
    assert (dataset.input_shape, dataset.takes_bytes) == (expected, dtype == np.uint8)
    assert dataset.train.x.dtype == (np.uint8 if dataset.takes_bytes else np.float32)
    assert np.array_equal(load_samples(path, model_for(dataset)).x, dataset.test.x)


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"y": Y[:, None] + 1.0}, ("1", "2", "3")),
        ({"y": np.eye(3)[Y]}, ("0", "1", "2")),
        ({"y": np.array(["a", "b", "c"])[Y]}, ("a", "b", "c")),
        ({"y": np.array([b"a", b"b", b"c"])[Y]}, ("a", "b", "c")),
        ({"y": Y, "classes": ["z", "y", "x"]}, ("z", "y", "x")),
    ],
)
def test_labels(saved, arrays, classes):
    dataset = load_dataset(saved(X=Y[:, None], **arrays))
    assert dataset.classes == classes and np.array_equal(dataset.train.y, dataset.train.x[:, 0])


def test_given_parts_are_kept_apart(saved):
    path = saved(x_train=np.zeros((30, 4)), y_train=Y, x_test=np.ones((2, 4)), y_test=[2, 2])
    dataset = load_dataset(path)
    assert dataset.test.y.tolist() == [2, 2] and not dataset.validation.x.any()
    assert load_samples(path, model_for(dataset)).x.all()
    assert not load_samples(path, model_for(dataset), "calibration").x.any()
    assert "no train part" in refusal(load_samples, saved(x_test=np.ones((2, 4))), model_for(dataset), "calibration")


def test_regression(saved):
    dataset = load_dataset(saved(x=np.arange(30), y=np.arange(30) / 4), DataOptions(task="regression"))
    assert np.array_equal(dataset.train.y, dataset.train.x / 4)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": Y}, "no array x or x_train, only 'arr_0'"),
        ({"x": Y}, "no labels"),
        ({"x": Y, "y": Y[1:]}, "30 samples, but 29 labels"),
        ({"x": Y, "y": Y / 2}, "--task regression"),
        ({"x": np.where(np.arange(30) == 7, np.nan, 1), "y": Y}, "x[7] holds NaN"),
        ({"x": Y, "y": Y.astype(object)}, "holds object values"),
        ({"x": np.zeros((0, 3)), "y": []}, "no samples"),
        ({"x": np.zeros((30, 3, 8, 8)), "y": Y}, "channels first"),
        ({"x": Y, "y": Y, "classes": ["a"]}, "not indices of the 1 class names"),
        ({"x": [1, 2], "y": [0, 1]}, "too few"),
    ],
)
def test_refusals(saved, arrays, message):
    assert message in refusal(load_dataset, saved(**arrays))


def test_layouts_for_an_imported_model(saved):
    last = np.arange(2 * 4 * 5 * 3, dtype=np.float32).reshape(2, 4, 5, 3)
    first, model = last.transpose(0, 3, 1, 2), model_of((3, 4, 5), channels_first=True)
    for x in first, last, first.reshape(2, -1):
        assert np.array_equal(load_samples(saved(x=x), model).x, first)
    assert np.array_equal(load_samples(saved(x=first[0]), model).x, first[:1])
    assert "has the shape 3×4×5, but the model takes 4×5×3" in refusal(
        load_samples, saved(x=first), model_of((4, 5, 3))
    )


@pytest.mark.parametrize(
    ("y", "indices"), [(["b", "C", "a"], [2, 0, 1]), ([1, 2, 3], [0, 1, 2]), ([2, 2, 0], [2, 2, 0])]
)
def test_an_imported_model_numbers_its_classes_in_sorted_order(saved, y, indices):
    assert load_samples(saved(x=np.zeros((3, 4)), y=y), model_of((4,))).y.tolist() == indices


def test_pixels_are_never_scaled_by_guess(tmp_path, saved):
    folder, model = write_idx(tmp_path / "idx"), model_of((6, 5, 1), 4)
    assert "--pixel-range 0 1" in refusal(load_samples, folder, model)
    assert load_samples(folder, model, options=DataOptions(pixel_range=(-1, 1))).x[39].max() == pytest.approx(
        139 / 127.5 - 1
    )
    assert "leave the pixels unscaled" in refusal(
        load_samples, saved(x=np.full((2, 4), 0.5)), model_of((4,), takes_bytes=True)
    )


def test_bytes_reach_a_float_model_of_images_as_its_own_samples_were_scaled(saved):
    path, seen = saved(x=np.full((2, 8, 8), 51, np.uint8)), mcugen.Samples(np.linspace(0, 1, 64).reshape(1, 8, 8, 1))
    assert "--pixel-range" in refusal(load_samples, path, model_of((8, 8, 1)))
    assert load_samples(path, model_of((8, 8, 1), calibration=seen)).x == pytest.approx(0.2)


def test_an_int8_import_takes_pixels_over_its_whole_input_range():
    assert mcugen.evaluate(needs.shared("models/mlp.tflite"), "mnist-sample").accuracy > 0.95


def test_a_damaged_record_in_the_model_is_refused(tmp_path):
    for fields in {"window": "many"}, {"image_size": [1]}, {"window": 0}, {"columns": 3}:
        mcugen.save_model(model_of((4,), reading=Reading(**fields)), tmp_path / "m.npz")
        assert "damaged" in refusal(mcugen.load_model, tmp_path / "m.npz")


def test_sizes_are_checked_before_memory_is_taken(tmp_path, monkeypatch):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    for name in "a.npy", "a.npz":
        assert "cut short" in refusal(load_dataset, tmp_path / name)
    np.savez_compressed(tmp_path / "bomb.npz", x=np.zeros(10**6))
    monkeypatch.setattr(limits, "DATA_BYTES", 10**6)
    assert "the limit is 1,000,000" in refusal(load_dataset, tmp_path / "bomb.npz")


@settings(max_examples=200)
@given(st.sampled_from(["a.npy", "a.npz"]), st.integers(0, 500), st.binary(max_size=4), st.booleans())
def test_a_damaged_file_is_read_or_refused(tmp_path, name, place, junk, cut):
    np.save(tmp_path / "a.npy", np.ones((30, 3), np.float32))
    np.savez_compressed(tmp_path / "a.npz", x=np.ones((30, 3)), y=Y)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[:place] + junk + (b"" if cut else content[place + len(junk) :]))
    try:
        assert load_samples(tmp_path / name, model_of((3,))).x.shape[1:] == (3,)
    except mcugen.McugenError as error:
        assert name in str(error)
