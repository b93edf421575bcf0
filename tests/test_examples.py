"""Runs the commands in each example's README as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests import needs

EXAMPLES = Path(__file__).parents[1] / "examples"


def follow(name, tmp_path):
    """The output of each command, by command."""
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("build", "*.npz"))
    blocks = re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    outputs = {}
    for command in "".join(blocks).splitlines():
        done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        outputs[command] = done.stdout
    return outputs


def test_digits(tmp_path):
    needs.program("gcc", "arm-none-eabi-gcc", "qemu-system-arm")
    assert follow("digits", tmp_path)["mcugen predict digits.npz seven.png"] == "seven.png: 7\n"
    assert (tmp_path / "digits" / "build" / "report.html").is_file()


def test_table(tmp_path):
    needs.program("gcc")
    assert follow("table", tmp_path)["./build/check_pump"] == "cavitation\n"


def test_gestures(tmp_path):
    needs.program("gcc", "arm-none-eabi-gcc")
    answers = follow("gestures", tmp_path)["./build/stream < live.csv"].split()
    assert (answers[:16], answers[20:]) == (["rest"] * 16, ["shake"] * 16)  # the windows between have both


def test_keywords(tmp_path):
    needs.program("gcc", "arm-none-eabi-gcc")
    outputs = follow("keywords", tmp_path)
    assert outputs["./build/listen live.wav"].split() == ["yo", "hi", "wow"]
    assert re.findall(r" s: (\w+)", outputs["mcugen predict words.npz live.wav"]) == ["yo", "hi", "wow"]
