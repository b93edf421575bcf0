"""`train auto` for a micro:bit, scored by the C, beside scikit-learn's stock models on the same splits.

    python benchmarks/auto_tables.py FOLDER [TABLE ...]

FOLDER holds the public tables under the names below. A regression's score is 100 R². The peer's figure is the best
mean of the three, chosen by the test score itself, which `auto` never sees.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mcugen
from mcugen.data import DataOptions, load_dataset

TABLES = {
    "glass.data": {},
    "penguins.csv": {"label": "species"},
    "wine_quality.csv": {"label": "quality"},
    "occupancy_training.txt": {"label": "Occupancy", "test_data": "occupancy_later.txt"},
    "machine_failures.csv": {"label": "Machine failure"},
    "air_quality.csv": {"label": "CO(GT)", "task": "regression", "missing": "-200", "ignore": "NMHC(GT)"},
}


def peers(data, seed):
    if data.classes:
        models = ensemble.RandomForestClassifier, ensemble.HistGradientBoostingClassifier
        linear = linear_model.LogisticRegression(max_iter=1000)
    else:
        models, linear = (ensemble.RandomForestRegressor, ensemble.HistGradientBoostingRegressor), linear_model.Ridge()
    models = [*(model(random_state=seed) for model in models), make_pipeline(StandardScaler(), linear)]
    return [model.fit(data.train.x, data.train.y.ravel()).score(data.test.x, data.test.y.ravel()) for model in models]


def score_of_c(model, data):
    with tempfile.TemporaryDirectory() as folder:
        mcugen.export_model(model, folder, board="microbit")
        checked = mcugen.verify_export(folder, data.test, on="host")
        if not checked.passed:
            raise SystemExit("verify failed")
        if data.classes:
            return checked.accuracy
        return mcugen.evaluate(folder, data.test).r2  # verify has shown that the C gives these very bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--minutes", type=float)
    arguments = parser.parse_args()
    print(f"{'table':<24}{'auto':>7}{'forest':>8}{'boosting':>9}{'linear':>8}{'gap':>7}{'longest':>9}  chosen")
    for table in arguments.tables:
        settings = {key: arguments.folder / each if key == "test_data" else each for key, each in TABLES[table].items()}
        scores, seconds, chosen = [], [], []
        for seed in range(arguments.seeds):
            start = time.perf_counter()
            data = load_dataset(arguments.folder / table, DataOptions(**settings), seed, folds=True)
            model = mcugen.search_model(data, board="microbit", seed=seed, minutes=arguments.minutes)
            seconds.append(time.perf_counter() - start)
            scores.append([score_of_c(model, data), *peers(data, seed)])
            chosen.append(model.training["architecture"])
        own, *others = 100 * np.mean(scores, axis=0)
        figures = f"{own:7.1f}{others[0]:8.1f}{others[1]:9.1f}{others[2]:8.1f}{own - max(others):+7.1f}"
        print(f"{table:<24}{figures}{max(seconds):7.0f} s  {'; '.join(chosen)}", flush=True)


if __name__ == "__main__":
    main()
