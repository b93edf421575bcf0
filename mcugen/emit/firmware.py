"""The generated files that firmware/harness.c and the ports include."""

import numpy as np

from mcugen.emit.environment import c_array, render
from mcugen.ir.numerics import Array
from mcugen.targets.board import Board


def render_firmware(board: Board, name: str, model_hash: bytes, samples: Array) -> dict[str, str]:
    """`samples` has a row of bytes for each, as the harness stores them."""
    title = f"mcugen {name} {model_hash.hex()}"
    return {
        "board.h": render("firmware/board.h.j2", board=board),
        "model.h": render("firmware/model.h.j2", name=name, hash=model_hash, count=len(samples), title=title),
        "samples.inc": c_array(np.append(samples, np.uint8(0))) + "\n",  # C has no empty arrays
    }
