"""TFLite Micro's audio front end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcugen.backend.kernels.fourier import Segments, Transform, halves, primitive, segments_of, transform_of
from mcugen.backend.step import Job, Kernel, Parameters, Routine, Step
from mcugen.backend.storage import Storage
from mcugen.ir.ops import MicroFrontend
from mcugen.ir.ops import micro_frontend as micro
from mcugen.targets.cost import Cost, Work

SAMPLE = Work(load=2, load_run=1, store=0.5, alu=6, mac=1, branch=0.5)
QUARTERING = Work(alu=12, mac=2)  # of a point, in each pass
BAND = Work(load=16, load_run=6, store=2, alu=110, mac=12, spill=8, branch=8)
BYTE_SHIFT = 19  # a product with this many fraction bits divides every feature exactly


@dataclass(frozen=True)
class Frontend(Parameters):
    window: Storage  # two samples' weights in a word
    transform: Transform
    segments: Segments
    roots: Storage  # of 2**25 times each of 32 to 128, less 2**15
    gains: Storage
    bends: Storage
    to_byte: tuple[int, int, int] | None  # (feature * first + second) >> third
    frame: int = micro.FRAME
    smoothing: tuple[int, int] = micro.SMOOTHING
    remaining: int = micro.REMAINING
    ln_2: int = micro.LN_2


def offer(job: Job) -> Iterator[Step]:
    tables, transform, result = micro.tables(), transform_of(job, micro.POINTS), job.stage.outputs[0]
    to_byte = -(-(256 << BYTE_SHIFT) // micro.BYTE_RANGE), 1 << BYTE_SHIFT - 1, BYTE_SHIFT
    parameters = Frontend(
        job.constant("window", halves(tables.window[::2], tables.window[1::2])),
        transform,
        segments_of(job, tables.starts, tables.slopes, micro.WEIGHT_BITS),
        job.constant("roots", np.rint(np.sqrt(np.arange(32, 129) << 25) - 32768).astype(np.uint16)),
        job.constant("gains", tables.gains.astype(np.int16)),
        job.constant("bends", tables.bends.astype(np.int16)),
        None if result.dtype == "int16" else to_byte,
    )
    each = micro.FRAME * SAMPLE + transform.work + 5 * micro.POINTS * QUARTERING + micro.BANDS * BAND
    helpers = (
        Routine("micro_butterfly", helpers=(primitive("halves", job.target),)),
        primitive("word_length", job.target, 60),
        Routine("scale_down"),
    )
    cost = Cost(result.width * each, flash_bytes=result.width * (parameters.window.bytes + transform.flash_bytes))
    code_bytes = 1700 + 330 * transform.copies
    yield Step(
        job, "micro_frontend", "micro front end", parameters, cost, code_bytes, 176, helpers, (transform.scratch,)
    )


KERNEL = Kernel("micro_frontend", (MicroFrontend,), offer, epilogue=False)
