"""Cycles of `portable` C beside those of the export that is tuned for the CPU.

python -m benchmarks.portable MODEL...

Each runs on noise, or on the first samples of a file MODEL.in.bin beside it, and its bytes must equal Python's.
"""

from pathlib import Path

import click
import numpy as np

from mcugen import load_model
from mcugen.cli.common import say
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array
from mcugen.verify.probes import probe_inputs
from tests.support import measure

CPUS = ("cortex-m0", "cortex-m4", "rv32imc")
SAMPLES, LARGE_MACS = 4, 1_000_000  # a large model runs one


def inputs_for(path: Path, model: Model) -> Array:
    noise, stored = probe_inputs(model, 1), path.with_suffix(".in.bin")
    if not stored.exists():
        return noise
    samples = np.fromfile(stored, noise.dtype).reshape(-1, *noise.shape[1:])
    return samples[: 1 if model.graph.macs() > LARGE_MACS else SAMPLES]


@click.command(help=__doc__.splitlines()[0])
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--cpu", "cpus", type=click.Choice(CPUS), multiple=True, default=CPUS)
@click.option("--layers", is_flag=True, help="Print each layer's kernel and cycles too.")
def main(paths: tuple[Path, ...], cpus: tuple[str, ...], layers: bool) -> None:
    for path in paths:
        model = load_model(path)
        inputs = inputs_for(path, model)
        for cpu in cpus:
            portable, tuned = (measure(model, target, inputs, on=cpu) for target in ("portable", cpu))
            ratio = portable.cycles / tuned.cycles
            say(f"{path.stem:18}{cpu:11}{portable.cycles:>12,} portable {tuned.cycles:>12,} tuned {ratio:6.2f}×")
            if layers:
                click.echo(f"{portable}\n{tuned}\n")


if __name__ == "__main__":
    main()
