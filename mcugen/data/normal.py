"""Data for a detector of anomalies: the normal samples that it learns from, and labels as normal or anomalous."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec.structs import replace as amended

from mcugen.data import digests
from mcugen.data.arrays import IN_MEMORY, samples_pool
from mcugen.data.dataset import DataOptions
from mcugen.data.fitting import first_part
from mcugen.data.labels import listing
from mcugen.data.normal_labels import are_normal
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.data.sources import Reader, find_parts
from mcugen.data.split import Splitter, is_serial
from mcugen.data.training import MOST_FOR_TEST, channels_last
from mcugen.errors import McugenError, UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Samples

FEWEST_SAMPLES = 20


def load_normal(source: PathLike | Samples, options: DataOptions | None, seed: int) -> Pool:
    """The training part, or its samples whose labels `options.normal` names. `names` has just their labels."""
    request = replace(Request.of(options), labels="wanted", anomalies=True)
    if request.task != "classification" or request.test_data or request.validation_share:
        raise UsageError("anomaly takes no --task, --test-data or --validation-share: score it with `mcugen eval`")
    parts: dict[str, Reader]
    parts = {"all": partial(samples_pool, source)} if isinstance(source, Samples) else find_parts(source)
    source = IN_MEMORY if isinstance(source, Samples) else source
    pool = first_part(parts, ("train", "all"), source)(request)
    if request.window and pool.kind not in ("table", "sound"):
        raise UsageError(f"--window is for tables and sound, and {source} is neither")
    pool = replace(pool, x=channels_last(source, pool.x)) if pool.kind == "arrays" else pool
    every = np.arange(len(pool.x))
    kept = every[are_normal(pool, request.normal)] if request.normal else every
    if len(kept) < len(every) and request.test_share:  # beside the anomalies, `eval` needs normal samples that are new
        splitter = Splitter(pool, digests.identities(pool), is_serial(pool), np.random.default_rng(seed))
        kept, held = splitter.hold_out(kept, request.test_share, MOST_FOR_TEST)
        pool = replace(pool, notes=(*pool.notes, f"held out {len(held):,} normal samples for `mcugen eval`"))
    reading = amended(pool.reading, trained=digests.record(pool, np.setdiff1d(every, kept)))
    reading = amended(reading, pixel_range=(0, 255)) if pool.x.dtype == np.uint8 else reading
    pool = replace(pool.take(kept), reading=reading)
    if len(pool.x) < FEWEST_SAMPLES:
        remedy = ", or a shorter --window or --stride" * (pool.starts is not None)
        raise McugenError(f"{source} has {len(pool.x)} normal samples: a threshold needs {FEWEST_SAMPLES}{remedy}")
    if not np.ptp(pool.x, axis=0).any():
        raise McugenError(f"all normal samples of {source} are the same: check the sensor, or the columns")
    if pool.y is not None:
        present, y = np.unique(pool.y, return_inverse=True)
        pool = replace(pool, y=y, names=tuple(pool.names[index] for index in present))
    return replace(pool, notes=(*pool.notes, *_notes(pool, chosen=bool(request.normal))))


def _notes(pool: Pool, chosen: bool) -> list[str]:
    reading = pool.reading
    notes = [f"learning what is normal from {listing(reading.columns)}"] * bool(reading.columns)
    if reading.label:
        notes.append(f"{listing(reading.label)} is taken for a label (--keep COLUMN makes it an input)")
    if len(pool.names) > 1 and not chosen:
        notes.append(f"all of {listing(pool.names)} count as normal: --normal LABEL picks some")
    return notes
