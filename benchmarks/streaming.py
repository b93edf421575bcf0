"""The cycles and bytes of `push` beside those of `calc` on the whole window, for several strides.

python -m benchmarks.streaming MODEL [--cpu NAME] [--stride STEPS]...
"""

import tempfile

import click

from mcugen import bench_export, export_model
from mcugen.cli.common import print_table, say
from mcugen.targets.cpus import CPUS

HEADERS = ("stride", "push's cycles", "calc's", "saving", "push's flash, B", "calc's", "push's RAM, B", "calc's")


@click.command(help=__doc__.splitlines()[0])
@click.argument("model", type=click.Path(exists=True))
@click.option("--cpu", type=click.Choice(CPUS), default="cortex-m4")
@click.option("--stride", "strides", type=click.IntRange(min=1), multiple=True, default=(1, 2, 4))
def main(model: str, cpu: str, strides: tuple[int, ...]) -> None:
    rows = []
    for stride in strides:
        with tempfile.TemporaryDirectory() as folder:
            export_model(model, folder, target=cpu, stride=stride)
            found = bench_export(folder, samples=1)
        push = found.push
        sizes = push.flash, found.calc_flash, push.ram, found.calc_ram
        rows.append((stride, push.cycles, found.cycles, f"{found.cycles / push.cycles:.1f}×", *sizes))
    print_table(HEADERS, rows)
    say("Cycles are emulated, and for one result. The RAM of calc leaves out the caller's window.")


if __name__ == "__main__":
    main()
