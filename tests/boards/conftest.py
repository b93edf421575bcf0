import functools
import itertools
import shutil
import sys
import types

import numpy as np
import pytest
from click.testing import CliRunner

import mcugen
from mcugen.cli import main
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model, Samples
from mcugen.ir.ops import Clip, Dense
from mcugen.runners.board import devices
from mcugen.targets.boards import find_board
from mcugen.targets.cpus import CPUS
from tests import needs


def perceptron(*sizes):
    random = np.random.default_rng(0)
    nodes, source = [], INPUT
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        if number:
            nodes.append(Node.of(f"relu{number}", Clip(), (nodes[-1].name,)))
            source = nodes[-1].name
        weight = random.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)
        nodes.append(Node.of(f"dense{number}", Dense(weight=weight, bias=np.zeros(outputs, np.float32)), (source,)))
    samples = Samples(random.integers(0, 256, (16, sizes[0]), np.uint8))
    return Model.of(Graph.chain(sizes[:1], tuple(nodes)), takes_bytes=True, calibration=samples)


@pytest.fixture(scope="session")
def exported_once(tmp_path_factory):
    @functools.cache
    def export(sizes, **options):
        folder = tmp_path_factory.mktemp("export")
        mcugen.export_model(perceptron(*sizes), folder, max_loss=100, **options)
        return folder

    return export


@pytest.fixture
def export_for(exported_once, tmp_path):
    """A perceptron for a board's CPU, in a folder that the test may change. Its path is an awkward one."""

    def export(board, sizes=(24, 8, 4), **options):
        board = find_board(board)
        needs.program(CPUS[board.cpu].compiler, *([board.emulator.program] if board.emulator else []))
        source = exported_once(sizes, **{"target": board.cpu, **options})
        return shutil.copytree(source, tmp_path / "réseau [1] {a}", dirs_exist_ok=True)

    return export


@pytest.fixture(autouse=True)
def attached(monkeypatch):
    """The devices that mcugen sees. No test may find a board that is really plugged in."""
    found = types.SimpleNamespace(ports=[], usb=[])
    monkeypatch.setattr(devices.list_ports, "comports", lambda: found.ports)
    monkeypatch.setitem(sys.modules, "libusb_package", types.SimpleNamespace(find=lambda find_all: found.usb))
    return found


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
