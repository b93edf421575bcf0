from pathlib import Path
from typing import Any

import click

from mcugen.api.bench import bench_export
from mcugen.api.benchmark import Benchmark, LayerCost
from mcugen.cli.common import json_option, note, print_facts, print_json, print_table, progress, say
from mcugen.cli.run_options import run_options
from mcugen.data import DataOptions
from mcugen.targets.cpus import CPUS


def _row(name: str, kernel: str, cost: LayerCost | Benchmark) -> tuple[object, ...]:
    per_mac = None if cost.cycles_per_mac is None else f"{cost.cycles_per_mac:,.2f}"
    return name, kernel, cost.macs, cost.cycles, cost.worst_cycles, per_mac, cost.flash, cost.ram


def _time(result: Benchmark, unit: str) -> str | None:
    if result.milliseconds is None:
        return None
    about = "about " if result.estimated else ""
    time = f"{about}{result.milliseconds:,.3f} ms at {result.mhz:g} MHz (worst {result.worst_milliseconds:,.3f} ms)"
    return time + ", if each instruction took one cycle" * (unit == "instructions")


def _chips(result: Benchmark) -> dict[str, str]:
    return {
        f"on {chip.name}": f"{chip.cycles:,} cycles with its flash's waits"
        + (f", about {chip.milliseconds:,.3f} ms at {chip.mhz:g} MHz" if chip.mhz else "")
        for chip in result.chips
    }


def _push(result: Benchmark, unit: str) -> dict[str, str]:
    if not (push := result.push):
        return {}
    pace = f", or {push.cycles_per_second:,} for each second of readings" if push.cycles_per_second else ""
    return {
        "push": f"{push.cycles:,} {unit} for each result, at a stride of {push.stride:,}{pace}",
        "push alone": f"{push.flash:,} B of flash and {push.ram:,} B of RAM",
    }


def print_benchmark(result: Benchmark) -> None:
    rows = [*(_row(cost.name, cost.kernel, cost) for cost in result.layers), _row("total", "", result)]
    unit = CPUS[result.cpu].emulation.unit if result.cpu in CPUS and result.estimated else "cycles"
    print_table(("layer", "kernel", "MACs", unit, "worst", "per MAC", "flash", "RAM"), rows)
    say()
    mean = f"{result.cycles or 0:,}" + (f", the mean of {result.samples} samples" if result.samples > 1 else "")
    print_facts(
        {
            "built for": f"{result.cpu} at {result.level}, by {result.compiler}" if result.samples else None,
            unit: f"{mean}: {result.method}" if result.samples else result.method,
            "time": _time(result, unit),
            **_chips(result),
            "flash": f"{result.flash:,} B, with every public function",
            "RAM": f"{result.ram:,} B with {result.stack:,} B of stack, without the caller's input and output",
            "calc alone": result.calc_flash and f"{result.calc_flash:,} B of flash and {result.calc_ram:,} B of RAM",
            "decide": result.decide_cycles and f"{result.decide_cycles:,} {unit}, with those of calc",
            **_push(result, unit),
        }
    )
    for line in result.notes:
        say(f"Note: {line}.")


@click.command("bench")
@click.option("--on", type=click.Choice(["emulator", "board"]), help="Where to count cycles. [default: emulator]")
@click.option("--mhz", type=float, help="The clock, to give milliseconds. [default: the board's]")
@run_options
@json_option
def command(folder: Path, data_options: DataOptions, as_json: bool, **arguments: Any) -> None:
    """Measure the cycles, flash and RAM of the C in DIR, by layer and in total."""
    with progress() as bars:
        bars.add_task("measuring", total=None)
        result = bench_export(folder, options=data_options, **arguments)
    if as_json:
        print_json(result)
        for line in result.notes:
            note(line)
    else:
        print_benchmark(result)
