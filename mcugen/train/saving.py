"""Where a run's model goes. Only a finished run replaces an earlier model."""

import os
import time
from collections.abc import Iterable
from pathlib import Path

from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model
from mcugen.store.model_file import read_model, save_model

PARTIAL = ".partial.npz"
CHECKPOINT_SECONDS = 5.0  # at least this long between writes of the partial file


def latest_file(path: Path) -> Path:
    """The file that the last run with this output wrote."""
    return partial if (partial := path.with_suffix(PARTIAL)).exists() else path


def architecture_file(model: Path) -> Path:
    """Where `train auto` writes the architecture of the model that it chose."""
    return model.with_suffix(".auto.toml")


class Destination:
    """MODEL.npz, and MODEL.partial.npz while a run is unfinished: a usable model that can also be resumed."""

    def __init__(self, path: PathLike, sources: Iterable[PathLike]) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() != ".npz":
            raise UsageError(f"the model's name must end in .npz, which {self.path} does not")
        self.partial = self.path.with_suffix(PARTIAL)
        for own in filter(Path.exists, (self.path, self.partial)):
            if own.is_dir():
                raise McugenError(f"cannot write {own}: it is a folder")
            if any(Path(source).exists() and own.samefile(source) for source in sources):
                raise UsageError(f"{own} is the data: choose another name for the model")
        folder = next(filter(Path.exists, self.path.absolute().parents), self.path)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise McugenError(f"cannot write {self.path}: {folder} is not a folder that you may write to")
        self._written = time.monotonic()

    def earlier_run(self) -> Model:
        if not (latest := latest_file(self.path)).exists():
            raise McugenError(f"there is no {self.path} to resume: leave out --resume to start a run")
        return read_model(latest)

    def checkpoint(self, model: Model) -> None:
        if time.monotonic() - self._written >= CHECKPOINT_SECONDS:
            save_model(model, self.partial)
            self._written = time.monotonic()

    def finish(self, model: Model) -> None:
        if model.training["stopped"] == "interrupted" and self.path.exists():
            save_model(model, self.partial)
        else:
            save_model(model, self.path)
            self.partial.unlink(missing_ok=True)
