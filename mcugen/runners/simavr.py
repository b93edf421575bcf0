"""The host programs of firmware/simavr, built against libsimavr."""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.files import bundled
from mcugen.toolchain.compilers import build, host_compiler
from mcugen.toolchain.process import MissingToolError
from mcugen.toolchain.tools import TOOLS

FOLDER = bundled("firmware") / "simavr"


@functools.cache
def host_program(name: str) -> Path:
    """`meter` or `board`, built once for this process."""
    folder = Path(tempfile.mkdtemp(prefix="mcugen-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        return build(host_compiler(), [FOLDER / f"{name}.c"], folder / name, ("-O2",), ("-lsimavr",))
    except MissingToolError:
        raise
    except McugenError as error:
        raise MissingToolError(
            f"cannot build with simavr's library: install it ({TOOLS['libsimavr'].install}); {error}"
        ) from error
