"""Nothing that is held out may be known to the model: by a neighbour, an equal, a counter or its recording."""

import numpy as np
import pytest

import mcugen
from mcugen.data import DataOptions, load_dataset, load_samples
from tests.data.makers import model_for, parts, refusal, write

ROWS, BLOCK = 1200, 20


def save(path, header, *columns):
    rows = (
        ",".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        for row in zip(*columns, strict=True)
    )
    return write(path, "\n".join([header, *rows, ""]))


def unrelated(folder, kind, random):
    """Labels that are drawn apart from the inputs, but once for each block of rows that have much in common."""
    block = np.arange(ROWS) // BLOCK
    shares = [0.75, 0.25] if kind == "skewed" else [0.5, 0.5]
    y = random.choice(2, ROWS // BLOCK, p=shares)[block]
    noise, offsets = random.normal(size=(6, ROWS)), 4 * random.normal(size=(6, ROWS // BLOCK))[:, block]
    order, names = random.permutation(ROWS), "a,b,c,d,e,f"
    if kind in ("drifting", "skewed"):
        return save(folder / "t.csv", f"{names},y", *noise.cumsum(axis=1), y)
    if kind == "grouped":
        return save(folder / "t.csv", f"{names},y", *(offsets + noise), y)
    if kind == "grouped and shuffled":
        return save(folder / "t.csv", f"subject,{names},y", block[order], *(offsets + noise)[:, order], y[order])
    if kind == "repeated":
        return save(folder / "t.csv", f"{names},y", *offsets[:, order], y[order])
    if kind == "sorted and numbered":
        return save(folder / "t.csv", f"n,{names},y", range(ROWS), *noise, np.sort(y))
    for take in range(ROWS // BLOCK):
        save(folder / str(y[take * BLOCK]) / f"{take}.csv", names, *(offsets + noise)[:, block == take])
    return folder


@pytest.mark.parametrize(
    ("kind", "window"),
    [
        *((kind, window) for kind in ("drifting", "skewed", "grouped", "recordings") for window in (None, 4)),
        *((kind, None) for kind in ("grouped and shuffled", "repeated", "sorted and numbered")),
    ],
)
def test_labels_that_have_nothing_to_do_with_the_inputs_score_near_chance(tmp_path, kind, window):
    """Chance is a mean recall of 50%. Split by random rows, each of these scores 85% or more."""
    recalls = []
    for seed in range(5):
        source = unrelated(tmp_path / str(seed), kind, np.random.default_rng(seed))
        model = mcugen.train_model("mlp", source, options=DataOptions(window=window), seed=seed, epochs=25)
        confusion = np.array(model.training["test"]["confusion"])
        recalls.append(np.mean(confusion.diagonal() / confusion.sum(axis=1)))
    assert np.mean(recalls) < 0.66


def ramp(path, rows, window=None):
    return save(path, "a,y", np.array(rows) / 2, np.array(rows) / 4), DataOptions(task="regression", window=window)


@pytest.mark.parametrize("window", [None, 10])
@pytest.mark.parametrize("seed", range(5))
def test_stretches_come_from_all_over_a_log_and_touch_no_other_part(tmp_path, window, seed):
    dataset = load_dataset(*ramp(tmp_path / "t.csv", range(4000), window), seed)
    train, validation, test = (np.unique(2 * part.x).astype(int) for part in parts(dataset))
    assert set(test // 1000) == {0, 1, 2, 3} and {0, 3999} <= set(train) and len(train) > 2400
    for held, others in (test, np.concatenate([train, validation])), (validation, train):
        assert np.abs(held[:, None] - others).min() > 10


@pytest.mark.parametrize("window", [None, 10])
def test_training_rows_are_known_after_the_log_is_edited(tmp_path, window):
    dataset = load_dataset(*ramp(tmp_path / "t.csv", range(2000), window))
    edited, _ = ramp(tmp_path / "edited.csv", [*range(3, 700), *range(701, 2100)])
    scored, held = (set((2 * x).ravel().tolist()) for x in (load_samples(edited, model_for(dataset)).x, dataset.test.x))
    assert scored <= held | set(range(2000, 2100)) and len(scored) > 0.8 * (len(held) + 100)


def test_eval_refuses_data_that_is_all_trained_on(tmp_path):
    path, options = ramp(tmp_path / "t.csv", range(200))
    model = model_for(load_dataset(path, DataOptions(task=options.task, test_share=0)))
    assert "--all" in refusal(mcugen.evaluate, model, path)
    assert mcugen.evaluate(model, path, all_samples=True).samples == 200


def test_equal_samples_stay_on_one_side(tmp_path):
    random = np.random.default_rng(0)
    picks = random.integers(60, size=300)
    x = random.integers(256, size=(60, 8, 8), dtype=np.uint8)[picks]
    dataset = load_dataset(mcugen.Samples(x, picks % 3))
    kinds = [{image.tobytes() for image in part.x} for part in parts(dataset)]
    assert sum(map(len, kinds)) == len(set(picks)) and sum(map(len, parts(dataset))) == 300
    np.savez(tmp_path / "d.npz", x_train=x[picks < 40], y_train=picks[picks < 40] % 3, x_test=x, y_test=picks % 3)
    assert len(load_dataset(tmp_path / "d.npz").test) == np.sum(picks >= 40)


def test_a_truth_table_is_learnt_whole(tmp_path):
    a, b = np.random.default_rng(0).integers(2, size=(2, 200))
    model = mcugen.train_model("mlp", save(tmp_path / "xor.csv", "a,b,y", a, b, a ^ b))
    assert mcugen.predict(model, [[0, 0], [0, 1], [1, 0], [1, 1]]).classes == ("0", "1", "1", "0")


def test_an_outcome_written_after_the_label_is_no_input(tmp_path):
    random = np.random.default_rng(0)
    kinds = random.choice(["fine", "worn", "hot"], 300, p=[0.8, 0.1, 0.1])
    path = save(tmp_path / "t.csv", "a,broke,kind,b", random.random(300), kinds != "fine", kinds, random.random(300))
    assert load_dataset(path, DataOptions(label="broke")).reading.columns == ("a", "b")
    assert load_dataset(path, DataOptions(label="broke", keep="kind")).reading.columns == ("a", "kind", "b")
