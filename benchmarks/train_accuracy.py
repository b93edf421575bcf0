"""Train the presets on the full data sets, export them as int8, and score the compiled C on the test images.

python benchmarks/train_accuracy.py [--mnist DATA] [--fashion DATA] [--keep FOLDER] [CASE ...]
"""

import argparse
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import mcugen


@dataclass
class Case:
    preset: str
    settings: dict = field(default_factory=dict)
    seeds: tuple = (0,)
    data: str = "mnist"


CASES = {
    "lenet5": Case("lenet5", seeds=(0, 1, 2)),
    "lenet5-avg": Case("lenet5-avg"),
    "classic-2": Case("lenet5", {"recipe": "classic", "epochs": 2}, seeds=(0, 1, 2)),
    "classic-8": Case("lenet5", {"recipe": "classic"}, seeds=(0, 1, 2)),
    "mlp": Case("mlp"),
    "mlp-4": Case("mlp", {"weight_bits": 4}),
    "mlp-2": Case("mlp", {"weight_bits": 2}),
    "lenet5-uno": Case("lenet5-uno"),
    "tiny-cnn": Case("tiny-cnn", seeds=(0, 1, 2)),
    "deep-cnn": Case("deep-cnn", seeds=(0, 1, 2)),
    "fashion": Case("lenet5", data="fashion"),
}


def score(case, data, seed, path):
    """The float model's accuracy and the C's."""
    model = mcugen.train_model(case.preset, data, path, seed=seed, **case.settings)
    with tempfile.TemporaryDirectory() as folder:
        mcugen.export_model(model, folder)
        checked = mcugen.verify_export(folder, data)
    if not checked.passed:
        raise SystemExit(f"{path.stem}: the C differs from Python on {checked.mismatches} samples")
    return model.training["test"]["accuracy"], checked.accuracy


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--mnist", default="mnist")
    parser.add_argument("--fashion", default="fashion-mnist")
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    arguments = parser.parse_args()
    print(f"{'case':<12}{'float':>8}{'int8 C':>8}  by seed")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            case, folder = CASES[name], Path(arguments.keep or scratch)
            data = getattr(arguments, case.data)
            floats, ints = zip(
                *(score(case, data, seed, folder / f"{name}-{seed}.npz") for seed in case.seeds), strict=True
            )
            each = " ".join(f"{accuracy:.2%}" for accuracy in ints)
            print(f"{name:<12}{statistics.mean(floats):8.2%}{statistics.mean(ints):8.2%}  {each}", flush=True)


if __name__ == "__main__":
    main()
