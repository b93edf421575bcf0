"""What tests need from outside the project."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _missing(what):
    """Skip the test; under CI, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def program(*names):
    for name in names:
        if not shutil.which(name):
            _missing(name)


def package(name):
    if not importlib.util.find_spec(name):
        _missing(name)


def shared(relative):
    """A path among the outside test files, which are not part of the project."""
    if not (SHARED / relative).exists():
        _missing(SHARED / relative)
    return SHARED / relative
