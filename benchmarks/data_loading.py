"""CPU time and peak memory of reading each kind of data, at one size and at ten times that.

python benchmarks/data_loading.py        (Linux or macOS; pandas is timed beside the tables if it is installed)
"""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

TIMED = """
import resource, sys, time
{imports}
path, start = sys.argv[1], time.process_time()
{call}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(f"{{time.process_time() - start:6.2f}} s {{peak:5.0f}} MB")
"""


def timed(path, imports, call):
    code = TIMED.format(imports=imports, call=call)
    return subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout.strip(
        "\n"
    )


def table(path, rows, columns, style):
    random = np.random.default_rng(0)
    lines = [",".join(style % value for value in row) for row in random.uniform(0, 255, (500, columns - 1))]
    firsts = random.uniform(0, 255, rows)  # so that no two rows are equal
    with path.open("w") as file:
        file.write(",".join(f"x{column}" for column in range(columns)) + ",label\n")
        file.writelines(f"{firsts[row]:.4f},{lines[row % 500]},{'abcd'[row // 500 % 4]}\n" for row in range(rows))
    return path


def captures(folder, count):
    """Files of 100 rows, each with a clock and three axes."""
    random = np.random.default_rng(0)
    for index in range(count):
        (folder / str(index % 4)).mkdir(parents=True, exist_ok=True)
        rows = (
            f"{10 * row},{x:.3f},{y:.3f},{z:.3f}\n" for row, (x, y, z) in enumerate(random.random((100, 3)).tolist())
        )
        (folder / str(index % 4) / f"{index}.csv").write_text("time_ms,x,y,z\n" + "".join(rows))
    return folder


def pictures(folder, count):
    random = np.random.default_rng(0)
    for index in range(count):
        (folder / str(index % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (28, 28), np.uint8)).save(folder / str(index % 10) / f"{index}.png")
    return folder


def report(title, path, options=""):
    line = f"{title:42}" + timed(path, "from mcugen.data import *", f"load_dataset(path, DataOptions({options}))")
    if path.is_file() and not options and importlib.util.find_spec("pandas"):
        line += "   pandas.read_csv" + timed(path, "import pandas", "pandas.read_csv(path)")
    print(line, flush=True)


for scale in 1, 10:
    with tempfile.TemporaryDirectory() as scratch:
        log = table(Path(scratch, "log.csv"), 100_000 * scale, 6, "%.3f")
        report(f"{100_000 * scale:,} rows of 7 columns", log)
        report("the same as windows of 100", log, "window=100")
        report(f"{2000 * scale:,} rows of 785 columns", table(Path(scratch, "wide.csv"), 2000 * scale, 784, "%d"))
        report(f"{440 * scale:,} CSV files of 100 rows", captures(Path(scratch, "logs"), 440 * scale), "window=50")
        report(f"{2000 * scale:,} PNG files of 28×28", pictures(Path(scratch, "pictures"), 2000 * scale))
