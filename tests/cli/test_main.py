import errno
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from mcugen.cli import COMMANDS, common, main
from mcugen.errors import McugenError, UsageError


def test_help_lists_every_command_without_importing_them():
    code = "import sys; from mcugen.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    *text, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert not {"numpy", "rich", "jinja2"} & set(modules.split())
    assert [line.split()[0] for line in text[text.index("Commands:") + 1 :]] == list(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_json_and_a_place_in_the_manual(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0 and "--json" in result.stdout
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    assert f"mcugen {name}" in manual


def test_version_and_an_unknown_command():
    assert CliRunner().invoke(main, ["--version"]).stdout.startswith("mcugen 0.")
    assert CliRunner().invoke(main, ["common"]).exit_code == 2


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (McugenError("bad \x1b[2J[red]"), 1, "bad \\x1b[2J[red]"),
        (UsageError("cannot work"), 2, "cannot work"),
        (OSError(errno.EACCES, "Permission denied", "a.csv"), 1, "a.csv: Permission denied"),
        (MemoryError(), 1, "out of memory: use less data or a smaller model"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_errors_are_one_line_with_their_status(monkeypatch, error, status, line):
    def fail(model, **options):
        raise error

    monkeypatch.setattr("mcugen.cli.inspect.load_model", fail)
    result = CliRunner().invoke(main, ["inspect", "model.npz"])
    assert (result.exit_code, result.stdout, result.stderr) == (status, "", f"Error: {line}\n")


def test_json_is_strict(capsys):
    @dataclass
    class Result:
        values: np.ndarray
        path: Path

    common.print_json({"result": Result(np.array([1.5, np.nan]), Path("a")), "count": np.int64(3)})
    assert json.loads(capsys.readouterr().out) == {"result": {"values": [1.5, None], "path": "a"}, "count": 3}


def test_users_text_is_never_markup(capsys):
    common.print_confusion([[2, 1], [0, 3]], ["[/bold]:smile:", "a\x1b[0m\nb"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[-2].split() == ["[/bold]:smile:", "2", "1"]
    assert lines[-1].split() == ["a\\x1b[0m\\nb", ".", "3"]


def test_many_classes_are_shown_as_their_commonest_mistakes(capsys):
    counts = np.eye(30, dtype=int) * 9
    counts[4, 7], counts[20, 1] = 2, 5
    common.print_confusion(counts)
    assert [line.split() for line in capsys.readouterr().out.splitlines()[3:]] == [["20", "1", "5"], ["4", "7", "2"]]
