"""What Windows and macOS do otherwise, as far as it can be staged here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcugen.emit.source import check_name
from mcugen.errors import UsageError
from mcugen.files import bundled, scratch_folder
from mcugen.targets.cpus import CPUS, read_cpus
from mcugen.toolchain.process import complaint


def test_a_scratch_file_that_cannot_be_deleted_costs_no_result(monkeypatch, tmp_path):
    def held(*arguments, **options):
        raise OSError("being used by another process")

    with monkeypatch.context() as patch, scratch_folder(tmp_path) as folder:
        Path(folder, "plain.exe").touch()
        patch.setattr(os, "unlink", held)
    assert Path(folder, "plain.exe").exists()


def test_the_files_that_macos_adds_are_no_cpus(tmp_path):
    folder = shutil.copytree(bundled("firmware") / "cpus", tmp_path / "cpus")
    (folder / "._avr.toml").write_bytes(b"\0\5\26\7\xff")
    assert read_cpus(folder) == CPUS


def test_a_crash_on_windows_is_named():
    assert complaint(subprocess.CompletedProcess([], 3221225477, b"", b"")) == "an access violation"


def test_a_devices_name_is_refused_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    check_name("auxiliary")
    with pytest.raises(UsageError, match="names a device"):
        check_name("Aux")


def test_a_console_that_is_not_utf8_gets_tables_and_foreign_names(tmp_path):
    (board := tmp_path / "плата.toml").write_text('based_on = "pico"')
    for arguments, expected in [([], b"xiao-nrf52840"), ([board], rb"\u043f\u043b")]:
        command, env = [sys.executable, "-m", "mcugen", "boards", *arguments], {"PYTHONIOENCODING": "cp1252"}
        shown = subprocess.run(command, env=os.environ | env, capture_output=True, check=True).stdout
        assert expected in shown and rb"\u25" not in shown  # lines are drawn in ASCII
