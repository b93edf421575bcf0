"""Puts a ring's values in order, for a reader that cannot look into it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from mcugen.backend.kernels.copies import LOOP, ROW, UNROLLED, WORD_BYTES, takes_words, word_routine
from mcugen.backend.lower.rings import RingRead
from mcugen.backend.step import Job, Kernel, Parameters, Step
from mcugen.targets.cost import Cost, Work


@dataclass(frozen=True)
class RingCopy(Parameters):
    words: bool  # each copy is of a word, not of one element
    unrolled: int  # copies in the loop's body


def offer(job: Job) -> Iterator[Step]:
    source = job.stage.inputs[0]
    in_words, rest = divmod(source.row_size * source.storage.itemsize, WORD_BYTES)
    words = not rest and takes_words(job, source, [source.row_size])
    copies = in_words if words else source.row_size
    unrolled = math.gcd(copies, UNROLLED if job.target.has("words") else 1)
    work = source.rows * (ROW + copies * Work(load=1, load_run=1, store=1) + copies // unrolled * LOOP)
    helpers = (word_routine(job),) * words
    yield Step(
        job, "ring_read", "copy" + ", words" * words, RingCopy(words, unrolled), Cost(work), 100, helpers=helpers
    )


KERNEL = Kernel("ring read", (RingRead,), offer, epilogue=False, strides=True, constant_inputs=True)
