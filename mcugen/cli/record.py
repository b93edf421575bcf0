"""mcugen record"""

import time
from collections import deque
from typing import Any

import click
import numpy as np
from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from mcugen.api.record import BAUD, Recorded, record
from mcugen.cli import common
from mcugen.data.capture import Row
from mcugen.data.labels import as_number
from mcugen.errors import McugenError
from mcugen.text import printable

BARS = "▁▂▃▄▅▆▇█"
PLOT_COLUMNS, PLOT_SECONDS = 40, 0.1  # a bar shows the reading furthest from the middle in so long
SHOWN_CHANNELS = 16


@click.command("record")
@click.option("--label", required=True, metavar="NAME", help="The class of what you record.")
@click.option("-o", "--output", "folder", required=True, type=common.PATH, metavar="FOLDER", help="For train's --data.")
@click.option("--port", metavar="PORT", help="By default the only USB serial port.")
@click.option("--baud", default=BAUD, show_default=True, metavar="N", help="As in the sketch's Serial.begin.")
@click.option("--seconds", type=float, metavar="S", help="Stop after so long; by default at Ctrl-C.")
@click.option("--rate", type=int, metavar="HZ", help="The readings are 16-bit sound at this rate: save a WAV file.")
@common.json_option
def command(as_json: bool, **choices: Any) -> None:
    """Save the readings that a board prints, a line each, as a new file in FOLDER/NAME."""
    with Live(console=common.console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        result = record(**choices, watch=_View(live).update)
    for note in result.notes:
        common.note(note)
    if as_json:
        common.print_json(result)
    else:
        common.print_facts({"Saved": result.path, **_facts(result)})
    if result.failure:
        raise McugenError(f"{result.failure}. The readings until then are in {result.path}")


def _facts(state: Recorded) -> dict[str, str | None]:
    pace = (
        f" in {state.seconds:.1f} s, about {state.readings / state.seconds:,.0f} a second" if state.seconds > 1 else ""
    )
    others = f"{state.passed_over:,} lines that are no readings, such as {state.message[:60]!r}"
    return {"Readings": f"{state.readings:,}{pace}", "Passed over": others if state.passed_over else None}


class _View:
    """Each channel's latest value, and a plot of its last seconds."""

    def __init__(self, live: Live) -> None:
        self.live, self.rows, self.drawn = live, list[Row](), 0.0
        self.bars: deque[list[float]] = deque(maxlen=PLOT_COLUMNS)

    def update(self, state: Recorded, rows: list[Row]) -> None:
        if not self.drawn:
            self.live.console.print(printable(f"Recording to {state.path}. Ctrl-C ends it."), soft_wrap=True)
        self.rows += filter(None, rows)
        if time.monotonic() - self.drawn >= PLOT_SECONDS:
            if self.live.console.is_terminal:
                self.live.update(self._picture(state), refresh=True)
            self.drawn, self.rows = time.monotonic(), []

    def _picture(self, state: Recorded) -> Group:
        if self.rows:
            values = np.array([[as_number(cell) or 0 for cell in row[:SHOWN_CHANNELS]] for row in self.rows], float)
            furthest = np.abs(values - np.median(self.bars or values, axis=0)).argmax(axis=0)
            self.bars.append(values[furthest, np.arange(values.shape[1])].tolist())
        table = Table("channel", "now", "least", "most", "", box=None)
        for at, values in enumerate(np.array(self.bars).T):
            heights = (values - values.min()) / (np.ptp(values) or 1) * (len(BARS) - 1)
            name = state.columns[at] if state.columns else str(at + 1)
            figures = (f"{value:>10.6g}" for value in (values[-1], values.min(), values.max()))
            table.add_row(Text(printable(name)), *figures, "".join(BARS[round(height)] for height in heights))
        waiting = "Waiting for readings" + f"; the board says {state.message[:60]!r}" * bool(state.message)
        lines = [f"{name}: {text}" for name, text in _facts(state).items() if text] if state.readings else [waiting]
        return Group(*(Text(printable(line)) for line in lines), table if self.bars else "")
