import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import mcugen
from mcugen.cli import main
from tests import needs
from tests.graphs import small_cnn


@pytest.fixture(scope="session")
def pixels():
    """Mostly black, as digits are."""
    random = np.random.default_rng(1)
    return (random.integers(0, 256, (90, 10, 10, 1)) * (random.random((90, 10, 10, 1)) < 0.4)).astype(np.uint8)


@pytest.fixture(scope="session")
def exported(tmp_path_factory, pixels):
    """A fresh copy of the small network's export, under a path that is awkward for a compiler."""
    originals = {}

    def export(target="portable", precision="int8", **options):
        key = (target, precision, *options.items())
        if key not in originals:
            model = mcugen.Model.of(
                small_cnn(precision),
                "classification",
                classes=("a", "*/", 'ü"\\', "??/", "e"),
                takes_bytes=True,
                calibration=mcugen.Samples(pixels[:8]),
            )
            originals[key] = tmp_path_factory.mktemp("original")
            mcugen.export_model(model, originals[key], target=target, precision=precision, **options)
        return shutil.copytree(originals[key], tmp_path_factory.mktemp("copy") / "-my modèl, @1")

    return export


@pytest.fixture
def cli():
    """Runs a command, expecting an exit status. With --json it gives the object, or else all the text."""
    needs.program("gcc", "arm-none-eabi-gcc")
    needs.package("unicorn")

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run
