"""`train anomaly` beside scikit-learn's isolation forest on the same features, with each class held out in turn.

python -m benchmarks.anomaly TABLES [--seeds N]

TABLES holds the UCI tables that docs/decisions.md names. The scores are those of the C, built for this computer.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import mcugen
from mcugen.cli.common import print_table, say
from mcugen.ir import interpreter
from tests.support import decided

EXAMPLES = Path(__file__).parents[1] / "examples"
FAILURE_KINDS = "TWF,HDF,PWF,OSF,RNF"


def data_sets(tables, folder):
    """The source, its options, and the classes to hold out; none listed: each."""
    for example in ("table", "gestures"):
        subprocess.run([sys.executable, EXAMPLES / example / "make_data.py"], cwd=folder, check=True)
    return {
        "penguins": (tables / "penguins.csv", {"label": "species"}, ()),
        "occupancy": (tables / "occupancy_training.txt", {"test_data": tables / "occupancy_later.txt"}, ("1",)),
        "machines": (tables / "machine_failures.csv", {"label": "Machine failure", "ignore": FAILURE_KINDS}, ("1",)),
        "glass": (tables / "glass.data", {}, ()),
        "wine": (tables / "wine_quality.csv", {}, ("3", "4", "7", "8")),
        "pumps": (folder / "pumps.csv", {}, ()),
        "gestures": (folder / "gestures.csv", {"window": 50, "stride": 10, "recording": "person"}, ()),
    }


def features(model, x):
    """A table's columns; or the statistics and bands that the detector takes of a window."""
    graph = model.graph
    return x if x.ndim == 2 else interpreter.tensors(graph, interpreter.quantize_input(graph, x), ["row"])["row"]


def trial(data, held, seed, folder):
    """The two AUCs, the false alarms, and the new normal samples."""
    x, y = np.concatenate([data.train.x, data.validation.x]), np.concatenate([data.train.y, data.validation.y])
    test = data.test
    normal, tried = x[y != held], np.concatenate([test.x[test.y != held], test.x[test.y == held], x[y == held]])
    truth = np.arange(len(tried)) >= np.sum(test.y != held)
    model = mcugen.train_model("anomaly", mcugen.Samples(normal, y[y != held]), seed=seed)
    mcugen.export_model(model, folder, target="rv32imc", stride=0)
    results = decided(folder, tried)
    forest = IsolationForest(random_state=seed).fit(features(model, normal))
    scores = results["score"], -forest.score_samples(features(model, tried))
    return *(roc_auc_score(truth, each) for each in scores), results["anomalous"][~truth].sum(), np.sum(~truth)


@click.command(help=__doc__.splitlines()[0])
@click.argument("tables", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=3)
def main(tables: Path, seeds: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (source, options, classes) in data_sets(tables, Path(scratch)).items():
            options = mcugen.DataOptions(test_share=0.3, **options)
            splits = [mcugen.load_data(source, options, seed=seed) for seed in range(seeds)]
            held = [splits[0].classes.index(label) for label in classes or splits[0].classes]
            found = np.array([[trial(d, at, seed, Path(scratch, "c")) for seed, d in enumerate(splits)] for at in held])
            (ours, theirs, alarms, normal), wins = found.mean(axis=(0, 1)), np.diff(found.mean(axis=1)[:, :2]) <= 0
            rows.append(
                (name, f"{ours:.3f}", f"{theirs:.3f}", f"{wins.sum()} of {len(held)}", f"{alarms / normal:.2%}")
            )
    print_table(("data", "AUC", "the forest's", "classes no lower", "false alarms"), rows)
    say("Means over the classes and the seeds. The false alarms are on new normal samples, with 1% asked for.")


if __name__ == "__main__":
    main()
