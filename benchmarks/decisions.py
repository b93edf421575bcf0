"""How well `decide` is calibrated on test data, and how often it calls known and other inputs unknown.

python -m benchmarks.decisions TABLES MNIST [--fashion FOLDER] [--keywords MODEL.npz FOLDER]

TABLES holds the UCI tables that docs/decisions.md names. The results are those of the C, built for this computer.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import mcugen
from mcugen.cli.common import print_table
from mcugen.data import load_samples
from mcugen.metrics import calibration_error
from tests.support import decided

COUNT = 300  # of each kind of other input
GESTURES = Path(__file__).parents[1] / "examples/gestures/make_data.py"
random = np.random.default_rng(0)


def other_images(x):
    x = x[:COUNT]
    return {"noise": random.integers(0, 256, x.shape, np.uint8), "blank": 0 * x, "inverted": 255 - x}


def other_rows(x):
    column = random.integers(x.shape[1], size=len(x))[:, None] == np.arange(x.shape[1])
    far = x + column * 20 * x.std(axis=0) * random.choice([-1, 1], (len(x), 1))
    return {"one column 20 deviations off": far, "all zeros": 0 * x}


def other_logs(x):
    return {"all zeros": 0 * x, "readings five times as large": 5 * x}


def other_movements(x):
    rest = random.normal((0, 0, 1), 0.1, (COUNT, 1, 1, 3)) + random.normal(0, 0.08, (COUNT, *x.shape[1:]))
    return {"at rest": rest, "noise": random.normal(0, 1, rest.shape)}


def other_sounds(x, rate):
    """From under the last bit to clipping."""
    steps = x.shape[2]
    white = np.fft.rfft(random.normal(size=(COUNT, steps)))
    slopes = {"white": 0, "pink": -0.5, "brown": -1}
    kinds = {name: np.fft.irfft(white * np.arange(1.0, white.shape[1] + 1) ** slope) for name, slope in slopes.items()}
    kinds["hum"] = np.sin(2 * np.pi * random.choice([50, 60, 100, 120], (COUNT, 1)) * np.arange(steps) / rate)
    levels = np.geomspace(0.1, 25_000, COUNT)[:, None]
    kinds = {name: each / each.std(axis=1, keepdims=True) * levels for name, each in kinds.items()}
    return {name: each.reshape(-1, *x.shape[1:]) for name, each in kinds.items()} | {"silence": 0 * x[:1]}


def row(name, model, data, others, folder):
    mcugen.export_model(model, folder, stride=0)
    test = load_samples(data, model)
    results = decided(folder, test.x)
    known = results["index"] >= 0
    right = (results["index"] == test.y)[known]
    error = calibration_error(results["confidence"][known], right)
    rates = (f"{kind} {np.mean(decided(folder, x)['index'] < 0):.0%}" for kind, x in others(test.x).items())
    return name, len(test), f"{right.mean():.2%}", f"{error:.2%}", f"{np.mean(~known):.2%}", ", ".join(rates)


@click.command(help=__doc__.splitlines()[0])
@click.argument("tables", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("mnist", type=click.Path(exists=True))
@click.option("--fashion", type=click.Path(exists=True))
@click.option("--keywords", type=(str, str), help="A trained model, and its data.")
def main(tables: Path, mnist: str, fashion: str | None, keywords: tuple[str, str] | None) -> None:
    clothes = {"Fashion-MNIST": mcugen.load_data(fashion).test.x[:2000]} if fashion else {}
    with tempfile.TemporaryDirectory() as scratch:
        folder, moves = Path(scratch, "c"), Path(scratch, "gestures.csv")
        subprocess.run([sys.executable, GESTURES], cwd=scratch, check=True)
        moves.write_text("".join(line for line in moves.read_text().splitlines(True) if "rest" not in line))
        cases = {
            "MNIST": ("lenet5", mnist, {}, lambda x: clothes | other_images(x)),
            "machines": ("mlp", tables / "machine_failures.csv", {"label": "Machine failure"}, other_rows),
            "wine": ("mlp", tables / "wine_quality.csv", {}, other_rows),
            "occupancy": ("conv1d", tables / "occupancy_training.txt", {"window": 16, "stride": 2}, other_logs),
            "gestures": ("conv1d", moves, {"window": 50, "stride": 10, "recording": "person"}, other_movements),
        }
        rows = []
        for name, (preset, data, options, others) in cases.items():
            model = mcugen.train_model(preset, data, options=mcugen.DataOptions(**options))
            rows.append(row(name, model, data, others, folder))
        if keywords:
            model = mcugen.load_model(keywords[0])
            rows.append(row("keywords", model, keywords[1], lambda x: other_sounds(x, model.reading.rate_hz), folder))
    print_table(("data", "samples", "right", "calibration error", "unknown", "other inputs called unknown"), rows)


if __name__ == "__main__":
    main()
