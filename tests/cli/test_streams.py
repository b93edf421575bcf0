"""A closed or broken stdout or stderr loses no work."""

import os
import shlex
import subprocess
import sys

import pytest

from mcugen.store.export_folder import read_export

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's shell and devices")  # noqa: PTH110


@pytest.mark.parametrize(("streams", "status"), [("", 1), (">&- 2>&-", 0), (">/dev/null 2>/dev/full", 0)])
def test_the_model_and_the_export_are_saved(tmp_path, streams, status):
    """Without a redirection, both streams are a pipe whose reader has left."""
    table, model, folder = tmp_path / "table.csv", tmp_path / "m.npz", tmp_path / "c"
    table.write_text(
        "x,label\n" + "".join(f"{row % 2 * 9 + row * 37 % 101 / 101},{'ab'[row % 2]}\n" for row in range(80))
    )
    reader, writer = os.pipe()
    os.close(reader)
    for command in ("train", "mlp", "--data", table, "-o", model, "--epochs", 20), ("export", model, "-o", folder):
        line = shlex.join(map(str, (sys.executable, "-m", "mcugen", *command)))
        assert subprocess.run(f"{line} {streams}", shell=True, stdout=writer, stderr=writer).returncode == status
    os.close(writer)
    assert read_export(folder).model.classes == ("a", "b")
