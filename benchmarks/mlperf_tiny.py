"""Measures the MLPerf Tiny models as `mcugen bench` does, beside CMSIS-NN's figures from cmsis_nn.toml.

python -m benchmarks.mlperf_tiny FOLDER

FOLDER is a clone of github.com/mlcommons/tiny, or any folder with some of its four int8 models, under their own names
or as ad.tflite, kws.tflite, resnet8.tflite and vww.tflite. Each runs on noise, and its bytes must equal Python's.
"""

import hashlib
import statistics
import tempfile
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from mcugen import McugenError, bench_export, export_model
from mcugen.cli.common import note, print_table, say
from mcugen.toolchain.compilers import LEVELS

RECORDED = tomllib.loads(Path(__file__).with_name("cmsis_nn.toml").read_text(encoding="utf-8"))
CPUS = ("cortex-m0", "cortex-m3", "cortex-m4")
HEADERS = ("model", "CPU", "cycles", "CMSIS-NN's", "speed-up", "flash, B", "CMSIS-NN's", "RAM, B", "CMSIS-NN's")


def find_model(folder: Path, name: str) -> Path | None:
    """The file that CMSIS-NN was measured on; failing that, one of the same name."""
    recorded = RECORDED[name]
    paths = sorted([*folder.rglob(recorded["file"]), *folder.rglob(f"{name}.tflite")])
    for path in paths:
        if hashlib.sha256(path.read_bytes()).hexdigest() == recorded["sha256"]:
            return path
    if not paths:
        note(f"{name} is left out: there is no {recorded['file']} or {name}.tflite")
        return None
    note(f"{paths[0]} is not the very file that CMSIS-NN was measured on, so its rows may not compare")
    return paths[0]


def measure(model: Path, cpu: str, optimize: str, level: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        export_model(model, folder, target=cpu, optimize=optimize)
        found = bench_export(folder, level=level)
    return {"cycles": found.cycles, "flash": found.calc_flash, "ram": found.calc_ram}


@click.command(help=__doc__.splitlines()[0])
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", "names", type=click.Choice(list(RECORDED)), multiple=True, default=list(RECORDED))
@click.option("--cpu", "cpus", type=click.Choice(CPUS), multiple=True, default=CPUS)
@click.option("--optimize", type=click.Choice(["speed", "memory"]), default="speed")
@click.option("-O", "level", type=click.Choice([level[2:] for level in LEVELS]), default="2")
def main(folder: Path, names: tuple[str, ...], cpus: tuple[str, ...], optimize: str, level: str) -> None:
    models = {name: path for name in names if (path := find_model(folder, name))}
    if not models:
        raise click.ClickException(f"{folder} holds none of the models")
    rows, speedups = [], []
    with ProcessPoolExecutor() as pool:
        jobs = {
            (name, cpu): pool.submit(measure, path, cpu, optimize, f"-O{level}")
            for name, path in models.items()
            for cpu in cpus
        }
        for done, ((name, cpu), job) in enumerate(jobs.items(), 1):
            try:
                ours, theirs = job.result(), RECORDED[name][cpu]
            except McugenError as error:
                pool.shutdown(cancel_futures=True)
                raise click.ClickException(f"{name} on {cpu}: {error}") from error
            note(f"measured {done} of {len(jobs)}")
            speedups.append(theirs["cycles"] / ours["cycles"])
            sizes = (each[size] for size in ("flash", "ram") for each in (ours, theirs))
            rows.append((name, cpu, ours["cycles"], theirs["cycles"], f"{speedups[-1]:.2f}×", *sizes))
    print_table(HEADERS, rows)
    say(f"Geometric mean {statistics.geometric_mean(speedups):.2f}×, least {min(speedups):.2f}×. Cycles are emulated.")


if __name__ == "__main__":
    main()
