"""`mcugen record`, with a pseudo-terminal for the board."""

import os
import select
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile

import mcugen
from mcugen import DataOptions, McugenError
from mcugen.data.capture import Capture

pty = pytest.importorskip("pty")
ROWS = [[f"{np.sin(at):.2f}", f"{at * 7 % 11}", f"{np.cos(at * at):.3f}"] for at in range(40)]
TABLE = "".join(",".join(row) + "\n" for row in ROWS)


class Board:
    def __init__(self):
        self.cable, self.end = pty.openpty()
        self.port = os.ttyname(self.end)

    def pull(self):
        os.close(self.cable)

    def record(self, folder, label, text, then=None, **options):
        """Sends the text once the port is open, and then pulls the cable or does as told."""
        pieces, endings = [text[at : at + 1000] for at in range(0, len(text), 1000)], [then or self.pull]

        def watch(state, rows):
            if pieces:
                os.write(self.cable, pieces.pop(0))
            elif endings and not select.select([self.end], [], [], 0)[0]:
                endings.pop()()

        return mcugen.record(folder, label, port=self.port, watch=watch, **options)


def captured(text, step=7):
    capture, data = Capture("the board"), text.encode("latin-1")
    rows = capture.feed(b"")
    for at in range(0, len(data), step):
        rows += capture.feed(data[at : at + step])
    return rows + capture.feed(b"", last=True), capture.names


@pytest.mark.parametrize(
    ("start", "line", "names"),
    [
        ("", "{},{},{}\n", []),
        (
            "\xff\xfe\x00rst:0x1 (POWERON_RESET),boot:0x13\r\nload:0x3fff0030,len:1184\r\nReady!\r\n",
            "{}\t{}\t{}\r\n",
            [],
        ),
        ("Sample rate = 104.00 Hz\r\naX,aY,aZ\r\n", "{}, {}, {},\r\n", ["aX", "aY", "aZ"]),
        ("", "x:{} y:{} z:{}\r\n", ["x", "y", "z"]),
        ("", "X: {} g, Y: {} g, Z: {} g\r", ["X", "Y", "Z"]),
        ("3 0.5\n", "{}  {} {} \n", []),
    ],
)
@pytest.mark.parametrize("step", [7, 4096])
def test_the_forms_that_sketches_print(start, line, names, step):
    lines = [line.format(*row) for row in ROWS]
    text = start + "".join(lines[:20]) + "low battery\n" + "".join(lines[20:]) + lines[0][:-4]
    rows, found = captured(text, step)
    assert (list(filter(None, rows)), found) == (ROWS, names)


def test_a_line_that_was_under_way_is_left_out():
    assert Capture("the board").feed(TABLE[2:].encode()) == ROWS[1:]


def test_a_pulled_cable_loses_nothing_and_no_file_is_overwritten(tmp_path):
    first = Board().record(tmp_path, "wave", f"a,b,c\n{TABLE}\n{TABLE}a,b,c\n{TABLE}1.0,2,3.".encode())
    second = Board().record(tmp_path, "wave", b"1,2,3\n4,5,6\n")
    assert first.path.read_text() == f"a,b,c\n{TABLE}\n{TABLE}\n{TABLE}" and "check the cable" in first.failure
    assert (second.path, second.path.read_text()) == (tmp_path / "wave" / "002.csv", "1,2,3\n4,5,6\n")


def test_train_reads_what_was_recorded(tmp_path):
    random = np.random.default_rng(0)
    for label in "rest", "wave":
        text = "".join(f"x:{x:.2f},y:{y:.2f}\r\n" for x, y in random.normal(size=(200, 2)))
        done = Board().record(tmp_path, label, text.encode(), lambda: signal.raise_signal(signal.SIGINT))
        assert (done.readings, done.failure) == (200, None)
    data = mcugen.load_data(tmp_path, DataOptions(window=10))
    assert (data.classes, data.reading.columns) == (("rest", "wave"), ("x", "y"))


def test_sound_becomes_a_wav_file(tmp_path):
    samples = np.random.default_rng(0).integers(-32768, 32768, 2000).tolist()
    done = Board().record(tmp_path, "yes", "".join(f"{value}\r\n" for value in [*samples, 70000]).encode(), rate=8000)
    found, rate = soundfile.read(done.path, dtype="int16")
    assert (found.tolist(), rate) == (samples, 8000) and "'70000'" in done.failure


def test_no_readings_leave_no_file(tmp_path):
    with pytest.raises(McugenError, match="check --baud"):
        Board().record(tmp_path, "wave", b"\xf8\x80x\n" * 9, lambda: signal.raise_signal(signal.SIGINT))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("label", ["", "..", "a/b", ".hidden", "NUL"])
def test_a_label_must_name_a_folder(tmp_path, label):
    with pytest.raises(McugenError, match="--label names a folder"):
        mcugen.record(tmp_path, label, port=Board().port)


def test_the_command_shows_the_readings_and_ends_at_ctrl_c(tmp_path):
    board, (screen, terminal) = Board(), pty.openpty()
    command = [sys.executable, "-m", "mcugen", "record", "--port", board.port, "--label", "wave", "-o", tmp_path]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)

        def wait_for(text):
            shown, deadline = b"", time.monotonic() + 60
            while text not in shown and time.monotonic() < deadline:
                shown += os.read(screen, 4096) if select.select([screen], [], [], 1)[0] else b""
            return text in shown

        waited = wait_for(b"Waiting for readings")
        os.write(board.cable, f"[b]x,y,z\n{TABLE}".encode())
        showed = wait_for(b"[b]x")
        process.send_signal(signal.SIGINT)
        assert (waited, showed, process.wait(60)) == (True, True, 0) and b"Readings  40" in process.stdout.read()
    assert (tmp_path / "wave" / "001.csv").read_text() == f"[b]x,y,z\n{TABLE}"
