"""The host programs of firmware/simavr, built against libsimavr."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

from mcugen.errors import McugenError
from mcugen.files import bundled
from mcugen.toolchain.compilers import build, host_compiler
from mcugen.toolchain.process import MissingToolError, run_tool
from mcugen.toolchain.tools import TOOLS

FOLDER = bundled("firmware") / "simavr"


def _search_paths() -> tuple[str, ...]:
    """On Apple Silicon, no compiler looks in Homebrew's folders by itself."""
    if not shutil.which("brew"):
        return ()
    prefix = os.fsdecode(run_tool(["brew", "--prefix"]).stdout.strip())
    return f"-I{prefix}/include", f"-L{prefix}/lib"


@functools.cache
def host_program(name: str) -> Path:
    """`meter` or `board`, built once for this process."""
    folder = Path(tempfile.mkdtemp(prefix="mcugen-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        return build(host_compiler(), [FOLDER / f"{name}.c"], folder / name, ("-O2", *_search_paths()), ("-lsimavr",))
    except MissingToolError:
        raise
    except McugenError as error:
        raise MissingToolError(
            f"cannot build with simavr's library: install it ({TOOLS['libsimavr'].install}); {error}"
        ) from error
