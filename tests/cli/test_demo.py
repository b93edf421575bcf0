import json
import os
import shutil
import subprocess
import sys

from click.testing import CliRunner

from mcugen.cli import main
from tests import needs

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["unicorn", "capstone", "matplotlib", "onnx", "tflite", "pooch", "ziglang"]))
from mcugen.cli import main
main(["demo", "--json"])
"""


def test_the_demo_needs_only_python_and_gcc(tmp_path):
    needs.program("gcc")
    (tools := tmp_path / "bin").mkdir()
    for name in "gcc", "as", "ld":
        (tools / name).symlink_to(shutil.which(name))
    (place := tmp_path / "mes données").mkdir()
    environment = os.environ | {"PATH": str(tools), "CC": ""}
    result = json.loads(subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRAS], cwd=place, env=environment))
    verification = result["verification"]
    assert (verification["samples"], verification["mismatches"]) == (1000, 0) and verification["accuracy"] > 0.96
    assert "loops were not run" in verification["notes"][0] and "on the host alone" in verification["notes"][1]
    assert result["export"]["target"] == "cortex-m4"
    assert (place / "mcugen-demo" / "nerve.c").is_file() and (place / result["model"]).is_file()


def test_a_missing_compiler_is_named_before_training(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path / "out")], env={"PATH": str(tmp_path), "CC": ""})
    assert result.exit_code == 1 and "cannot find gcc" in result.stderr and "epoch 1" not in result.stderr
