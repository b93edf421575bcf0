"""Train `keywords` on the Free Spoken Digit Dataset, and score and measure its int8 C, from raw samples.

python -m benchmarks.keywords DATA [--seeds N ...] [--without SPEAKER] [--keep FOLDER]

DATA has train/DIGIT/ and test/DIGIT/, with files named DIGIT_SPEAKER_TAKE.wav. Takes 0 to 4 are the makers' test part.
The columns with a ? give the shares that `nerve_decide` calls unknown.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import mcugen
from mcugen.data.sound import as_samples

PLACES = 5  # for each test clip
FAINT = 30  # the noise's root mean square: 61 dB under full scale, and 17 dB under the quietest speaker


def anywhere(samples, random):
    """Each clip at random places in its window, over white noise."""
    windows = random.normal(0, FAINT, (PLACES * len(samples), samples.x[0].size))
    for at, window in enumerate(windows):
        clip = np.trim_zeros(samples.x[at % len(samples)].ravel())
        start = random.integers(len(window) - len(clip) + 1)
        window[start : start + len(clip)] += clip
    return mcugen.Samples(as_samples(windows)[:, None, :, None], np.tile(samples.y, PLACES))


def noise_like(samples, random):
    """White noise, from silence to clipping."""
    levels = np.geomspace(0.01, 30_000, 200)
    return as_samples(random.normal(size=(len(levels), samples.x[0].size)) * levels[:, None])


def accuracy_of_c(folder, samples):
    checked = mcugen.verify_export(folder, samples, on="host")
    if not checked.passed:
        raise SystemExit(f"{folder}: the C differs from Python on {checked.mismatches} samples, or has collapsed")
    return checked.accuracy


def run(source, seed, folder):
    """The training's CPU seconds, the export, and the scores."""
    start = time.process_time()
    data = mcugen.load_data(source, seed=seed)
    model = mcugen.train_model("keywords", data, folder.with_suffix(".npz"), seed=seed)
    seconds = time.process_time() - start
    export = mcugen.export_model(model, folder, target="cortex-m4", precision="int8")
    random = np.random.default_rng(seed)
    moved, noise = anywhere(data.test, random), noise_like(data.test, random)
    scores = model.training["test"]["accuracy"], accuracy_of_c(folder, data.test), accuracy_of_c(folder, moved)
    return seconds, export, (*scores, *(mcugen.predict(folder, x).unknown.mean() for x in (data.test.x, noise)))


def without(speaker, source, folder):
    """All of one speaker's clips are the test, and all others the training."""
    for path in source.glob("*/*/*.wav"):
        place = folder / ("test" if path.stem.split("_")[1] == speaker else "train") / path.parent.name
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, place)
    return folder


def show(name, scores, seconds=None):
    took = f"{seconds:9.0f} s" if seconds else ""
    print(f"{name:<18}" + "".join(f"{score:10.2%}" for score in scores) + took, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--without", nargs="*", default=["jackson"], metavar="SPEAKER", help="a run for each")
    parser.add_argument("--keep", type=Path, help="a folder for the models and exports")
    arguments = parser.parse_args()
    print(f"{'':<18}{'float':>10}{'int8 C':>10}{'anywhere':>10}{'words ?':>10}{'noise ?':>10}{'training':>11}")
    with tempfile.TemporaryDirectory() as scratch:
        folder, found = arguments.keep or Path(scratch), []
        for seed in arguments.seeds:
            seconds, export, scores = run(arguments.data, seed, folder / f"seed-{seed}")
            show(f"seed {seed}", scores, seconds)
            found.append(scores)
        if found:
            show("mean", map(statistics.mean, zip(*found, strict=True)))
        for speaker in arguments.without:
            seconds, export, scores = run(
                without(speaker, arguments.data, Path(scratch, speaker)), 0, folder / f"no-{speaker}"
            )
            show(f"without {speaker}", scores, seconds)
        measured = mcugen.bench_export(export.folder, samples=2)
    print(f"flash on M4: {measured.flash:,} B, stated as at most {export.flash:,}")
    print(f"RAM on M4: {measured.ram:,} B, stated as at most {export.ram:,}")
    print(f"nerve_push on M4, emulated: {measured.push.cycles_per_second:,.0f} cycles for each second of sound")


if __name__ == "__main__":
    main()
