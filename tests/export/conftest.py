import numpy as np
import pytest
from click.testing import CliRunner

from mcugen.cli import main
from mcugen.ir import interpreter, ops
from mcugen.ir.model import Model, Samples
from tests.passes.float_graphs import chain, dense, floats


def table_model(seed):
    """Three columns in unlike units, labelled with the model's own answers."""
    random, mean, spread = np.random.default_rng(seed), np.array([1000, 0, -5]), np.array([50, 0.01, 2])
    graph = chain(
        (3,),
        scale=ops.Affine(1 / spread, -mean / spread),
        hidden=dense(random, 3, 8),
        relu=ops.Clip(),
        scores=dense(random, 8, 3),
    )
    rows = (floats(random, 300, 3) * spread + mean).astype(np.float32)
    samples = Samples(rows, interpreter.run(graph, rows)[1])
    return Model.of(graph, "classification", ("red", "green", "blue"), calibration=samples)


@pytest.fixture
def model():
    return table_model(0)


@pytest.fixture
def other_model():
    return table_model(1)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "mein Modell ü"


@pytest.fixture
def snapshot(folder):
    """The folder's files as they are now."""
    return lambda at=folder: {
        path.relative_to(at).as_posix(): path.read_bytes() for path in at.rglob("*") if path.is_file()
    }


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
