import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.mlperf_tiny import CPUS, RECORDED
from tests import needs


def test_the_recorded_figures_are_the_measured_ones():
    measured = json.loads(needs.shared("models/peers.json").read_text())
    for name, recorded in RECORDED.items():
        assert all(recorded[cpu].items() <= measured[name][cpu].items() for cpu in CPUS)


def test_a_model_is_found_under_its_upstream_name_and_compared(tmp_path):
    needs.program("arm-none-eabi-gcc")
    (tmp_path / "trained_models").mkdir()
    shutil.copy(needs.shared("models/ad.tflite"), tmp_path / "trained_models/ad01_int8.tflite")
    command = [sys.executable, "-X", "utf8", "-m", "benchmarks.mlperf_tiny", tmp_path, "--cpu", "cortex-m4"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, encoding="utf-8", check=True)
    [row] = [line.replace(",", "").split() for line in result.stdout.splitlines() if line.startswith("ad ")]
    assert (row[3], row[4]) == ("686644", f"{686644 / int(row[2]):.2f}×")
    assert "kws is left out" in result.stderr and "not the very file" not in result.stderr
