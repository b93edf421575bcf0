"""mcugen as users install it: in a clean environment, far from the checkout. This needs a package index."""

import json
import os
import re
import shutil
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests import needs

ROOT = Path(__file__).resolve().parents[1]
PACKAGED = ("mcugen", "templates", "firmware", "pyproject.toml", "README.md", "LICENSE")
HEAVY = {"capstone", "libusb", "matplotlib", "onnx", "pyusb", "tflite", "unicorn"}
HEAVY |= {"pyocd", "scikit", "soundfile", "soxr", "ziglang"}


def run(*command, cwd, status=0, shell=False, path=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    environment |= {"PATH": str(path), "CC": ""} if path else {}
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


def answer(*command, cwd, path=None):
    return json.loads(run(*command, "--json", cwd=cwd, path=path).stdout)


def places_of_the_demo(mcugen, folder, path=None):
    folder.mkdir()
    verification = answer(mcugen, "demo", cwd=folder, path=path)["verification"]
    assert (verification["samples"], verification["mismatches"]) == (1000, 0) and verification["accuracy"] > 0.96
    return {check["place"]: check["compiler"].split()[0] for check in verification["checks"]}


def assert_pip_is_enough(scripts, folder):
    """With nothing on PATH but Python and pip's scripts."""
    mcugen, alone = scripts / "mcugen", {"cwd": folder, "path": scripts}
    assert places_of_the_demo(mcugen, folder, scripts) == {"host": "ziglang", "emulated cortex-m4": "ziglang"}
    for cpu in "cortex-m0", "cortex-m4", "rv32imc":
        run(mcugen, "export", "mcugen-demo/lenet5-demo.npz", "-o", cpu, "--target", cpu, **alone)
        [check] = answer(mcugen, "verify", cpu, "--on", "emulator", "--samples", "2", **alone)["checks"]
        assert (check["place"], check["samples"], check["mismatches"]) == (f"emulated {cpu}", 2, 0)


def test_from_a_wheel_and_from_git(tmp_path):
    """One environment serves all, since filling it takes most of the time."""
    needs.program("git", "gcc", "arm-none-eabi-gcc", "qemu-system-arm")
    (home := tmp_path / "Jürgen 田中 (1)").mkdir()
    source = repository(home / "código fuente")
    venv.create(home / "env", with_pip=True)
    scripts = home / "env" / ("Scripts" if os.name == "nt" else "bin")
    pip, mcugen = (scripts / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"), scripts / "mcugen"

    run(*pip, "wheel", "--no-deps", source, cwd=home)
    [wheel] = home.glob("*.whl")
    run(*pip, "install", "--no-compile", wheel, cwd=home)
    [package] = (home / "env").glob("[Ll]ib/**/site-packages/mcugen")
    assert (package / "py.typed").is_file()
    assert not HEAVY & {re.split("[-_]", path.name)[0] for path in package.parent.iterdir()}
    hidden = source.rename(home / "elsewhere")
    assert list(places_of_the_demo(mcugen, home / "no extras")) == ["host"]
    flashed = answer(mcugen, "flash", "mcugen-demo", "--board", "nucleo-f401re", "--emulate", cwd=home / "no extras")
    assert (flashed["verdict"], flashed["mismatches"]) == ("passed", 0)

    (home / "model.tflite").write_bytes(b"\0\0\0\0TFL3")
    refusal = run(mcugen, "inspect", "model.tflite", cwd=home, status=1).stderr
    run(re.fullmatch(r"Error: .* needs tflite, .*: run (.*)\n", refusal)[1], cwd=home, shell=True)
    assert "it holds no graph" in run(mcugen, "inspect", "model.tflite", cwd=home, status=1).stderr

    run(*pip, "install", "--no-compile", f"{wheel}[all]", cwd=home)
    assert_pip_is_enough(scripts, home / "from a wheel")
    assert "microbit" in answer(mcugen, "doctor", cwd=home, path=home)["can_flash"]

    run(*pip, "uninstall", "--yes", "mcugen", cwd=home)
    url = hidden.rename(source).as_uri().replace("file://", "git+file://localhost")  # an older pip insists on a host
    run(*pip, "install", f"mcugen[all] @ {url}", cwd=home)
    source.rename(hidden)
    assert_pip_is_enough(scripts, home / "from git")


def packages_of_all(system, machine, kernel=""):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    own, *others = map(Requirement, extras["all"])
    platform = {"sys_platform": system, "platform_machine": machine, "platform_version": kernel}
    packages = [Requirement(package) for name in own.extras for package in extras[name]]
    return {package.name.split("-")[0] for package in packages + [p for p in others if p.marker.evaluate(platform)]}


@pytest.mark.parametrize(
    ("platform", "without"),
    [
        (("linux", "x86_64", "#1 SMP Debian 6.1.0"), set()),
        (("win32", "AMD64", "10.0.22631"), set()),
        (("darwin", "arm64", "Darwin Kernel Version 22.6.0: Wed"), set()),
        (("darwin", "x86_64", "Darwin Kernel Version 21.6.0: Wed"), {"ziglang"}),
        (("linux", "ppc64le"), {"pyocd"}),
        (("freebsd14", "amd64"), {"pyocd", "ziglang"}),
    ],
)
def test_the_extra_all_has_every_heavy_package_that_the_platform_has_a_wheel_of(platform, without):
    assert packages_of_all(*platform) == HEAVY - without
