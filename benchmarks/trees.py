"""Imported forests beside emlearn's and m2cgen's C, on a cycle meter.

    pip install emlearn m2cgen skl2onnx
    python -m benchmarks.trees METER.py TABLE.csv [--trees 10 100] [--depth N] [--cpu cortex-m0]

The table has its class last. Every program takes a row of floats and gives a class, so each pays
for its own conversion. `wrong` counts the held-out rows whose class is not scikit-learn's.
"""

import argparse
import copy
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import emlearn
import m2cgen
import numpy as np
import skl2onnx
from sklearn.ensemble import RandomForestClassifier

import mcugen
from mcugen.data import DataOptions, load_dataset

ENTRY = "void entry(const float *x, int *answer) {{ {} }}\n"


def mcugen_c(forest, x, folder, cpu, optimize):
    (folder / "forest.onnx").write_bytes(skl2onnx.to_onnx(forest, x[:1]).SerializeToString())
    mcugen.export_model(folder / "forest.onnx", folder / "export", target=cpu, optimize=optimize)
    body = "nerve_input_t in[NERVE_INPUT_SIZE]; nerve_quantize_input(x, in); *answer = nerve_classify(in);"
    return '#include "export/nerve.c"\n' + ENTRY.format(body)


def emlearn_c(forest, x, method, dtype):
    """Its integers get the most that 16 bits allow: each column's own scale."""
    body, count = "const float *in = x;", x.shape[1]
    if dtype != "float":
        forest, gains = copy.deepcopy(forest), np.float32(32000 / np.abs(x).max(axis=0).clip(1e-9))
        for tree in (each.tree_ for each in forest.estimators_):
            tree.threshold[:] = np.ceil(tree.threshold * gains[tree.feature.clip(0)])
        body = f"static const float gains[] = {{{', '.join(f'{each:e}f' for each in gains)}}}; int16_t in[{count}];"
        body += f"for (int i = 0; i < {count}; i++) in[i] = (int16_t)(x[i] * gains[i]);"
    text = emlearn.convert(forest, method=method, dtype=dtype).save(name="forest", include_proba=False)
    return text + ENTRY.format(f"{body} *answer = forest_predict(in, {count});")


def m2cgen_c(forest, x):
    count, classes = x.shape[1], forest.n_classes_
    body = f"double in[{count}], out[{classes}]; for (int i = 0; i < {count}; i++) in[i] = x[i]; score(in, out);"
    body += f"*answer = 0; for (int k = 1; k < {classes}; k++) if (out[k] > out[*answer]) *answer = k;"
    return m2cgen.export_to_c(forest) + ENTRY.format(body)


def measure(meter, text, folder, cpu, level, x):
    (folder / "entry.c").write_text(text)
    x.tofile(folder / "in.bin")
    sizes = ["--input-bytes", str(x[0].nbytes), "--output-bytes", "4", f"--cflags={level} -I{emlearn.includedir}"]
    files = [folder / "entry.c", "--input", folder / "in.bin", "--output", folder / "out.bin"]
    command = [sys.executable, meter, *files, "--cpu", cpu, "--entry", "entry", *sizes]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return report, np.fromfile(folder / "out.bin", np.int32)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meter")
    parser.add_argument("table", type=Path)
    parser.add_argument("--trees", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--depth", type=int)
    parser.add_argument("--cpu", nargs="+", default=["cortex-m0", "cortex-m4"])
    parser.add_argument("--rows", type=int, help="run only so many, as large programs are slow to emulate")
    parser.add_argument("--level", default="-O2")
    parser.add_argument("--only", nargs="+", default=[""], help="programs whose names start so")
    options = parser.parse_args()
    data = load_dataset(options.table, DataOptions(), 0)
    parts, known = (data.train, data.validation, data.test), len(data.train)
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    held_out = x[known:][: options.rows]
    print(f"{'trees':>5} {'splits':>7} {'cpu':10} {'program':24} {'flash':>9} {'cycles':>9}  wrong")
    for trees in options.trees:
        forest = RandomForestClassifier(trees, max_depth=options.depth, random_state=0).fit(x[:known], y[:known])
        splits, expected = sum(each.tree_.node_count // 2 for each in forest.estimators_), forest.predict(held_out)
        for cpu in options.cpu:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                programs = {
                    "mcugen": (mcugen_c, folder, cpu, "speed"),
                    "mcugen, memory": (mcugen_c, folder, cpu, "memory"),
                    "emlearn inline float": (emlearn_c, "inline", "float"),
                    "emlearn inline int16": (emlearn_c, "inline", "int16_t"),
                    "emlearn loadable int16": (emlearn_c, "loadable", "int16_t"),
                    "m2cgen": (m2cgen_c,),
                }
                for program, (write, *arguments) in programs.items():
                    if program.startswith(tuple(options.only)):
                        text = write(forest, x, *arguments)
                        report, answers = measure(options.meter, text, folder, cpu, options.level, held_out)
                        wrong = np.sum(forest.classes_[answers] != expected)
                        figures = f"{report['flash']:9,} {report['cycles']:9,}  {wrong}"
                        print(f"{trees:5} {splits:7,} {cpu:10} {program:24} {figures} of {len(answers)}", flush=True)


if __name__ == "__main__":
    main()
