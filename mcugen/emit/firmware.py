"""The generated files that firmware/harness.c and the ports include."""

import numpy as np

from mcugen.backend.interface import Interface
from mcugen.emit.environment import c_array, render
from mcugen.ir.numerics import Array
from mcugen.targets.board import Board

REQUESTS = {
    "calc": "I",
    "classify": "C",
    "decide": "J",
    "push_block": "P",
    "reset": "R",
}  # the functions that a board serves, and their letters


def render_firmware(board: Board, interface: Interface, model_hash: bytes, samples: Array) -> dict[str, str]:
    """`samples` has a row of bytes for each, as the harness stores them."""
    name, interface = interface.calc.prefix, interface.on_a_board
    facts = {"hash": model_hash, "count": len(samples), "title": f"mcugen {name} {model_hash.hex()}"}
    return {
        "board.h": render("firmware/board.h.j2", board=board),
        "model.h": render("firmware/model.h.j2", name=name, interface=interface, requests=REQUESTS, **facts),
        "samples.h": c_array(np.append(samples, np.uint8(0))) + "\n",  # C has no empty arrays
    }
