"""mcugen as users install it: in a clean environment, far from the checkout. This needs a package index."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path

from tests import needs

ROOT = Path(__file__).resolve().parents[1]
PACKAGED = ("mcugen", "templates", "firmware", "pyproject.toml", "README.md", "LICENSE")
HEAVY = {"capstone", "libusb", "matplotlib", "onnx", "pyusb", "tflite", "unicorn"}


def run(*command, cwd, status=0, shell=False):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    result = subprocess.run(command, cwd=cwd, env=environment, shell=shell, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def repository(folder):
    """The working tree's files as a commit, so that edits are tested before they are committed."""
    folder.mkdir()
    for name in PACKAGED:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    settings = "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    for command in ("init",), ("add", "."), ("commit", "--message", "test"):
        run("git", *settings, *command, cwd=folder)
    return folder


def assert_it_works(mcugen, folder, board):
    folder.mkdir()
    verification = json.loads(run(mcugen, "demo", "--json", cwd=folder).stdout)["verification"]
    assert (verification["samples"], verification["mismatches"]) == (1000, 0) and verification["accuracy"] > 0.96
    flashed = json.loads(
        run(mcugen, "flash", "mcugen-demo", "--board", board, "--emulate", "--json", cwd=folder).stdout
    )
    assert (flashed["verdict"], flashed["mismatches"]) == ("passed", 0)


def test_from_a_wheel_and_from_git(tmp_path):
    """One environment serves both, since filling it takes most of the time."""
    needs.program("git", "gcc", "arm-none-eabi-gcc", "qemu-system-arm")
    (home := tmp_path / "Jürgen 田中 (1)").mkdir()
    source = repository(home / "código fuente")
    venv.create(home / "env", with_pip=True)
    scripts = home / "env" / ("Scripts" if os.name == "nt" else "bin")
    pip, mcugen = (scripts / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"), scripts / "mcugen"

    run(*pip, "wheel", "--no-deps", source, cwd=home)
    run(*pip, "install", "--no-compile", *home.glob("*.whl"), cwd=home)
    [package] = (home / "env").glob("[Ll]ib/**/site-packages/mcugen")
    assert (package / "py.typed").is_file()
    assert not HEAVY & {re.split("[-_]", path.name)[0] for path in package.parent.iterdir()}
    hidden = source.rename(home / "elsewhere")
    assert_it_works(mcugen, home / "from a wheel", "nucleo-f401re")

    run(*pip, "uninstall", "--yes", "mcugen", cwd=home)
    run(*pip, "install", f"git+{hidden.rename(source).as_uri()}", cwd=home)
    source.rename(hidden)
    assert_it_works(mcugen, home / "from git", "stm32f4discovery")

    (home / "model.tflite").write_bytes(b"\0\0\0\0TFL3")
    refusal = run(mcugen, "inspect", "model.tflite", cwd=home, status=1).stderr
    run(re.fullmatch(r"Error: .* needs tflite, .*: run (.*)\n", refusal)[1], cwd=home, shell=True)
    assert "it holds no graph" in run(mcugen, "inspect", "model.tflite", cwd=home, status=1).stderr


def test_the_extra_all_has_every_heavy_package():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    [names] = re.findall(r"\[(.*)\]", " ".join(extras["all"]))
    assert {re.match(r"\w+", package)[0] for name in names.split(",") for package in extras[name]} == HEAVY
