"""Training a detector of anomalies."""

from typing import Any

from threadpoolctl import threadpool_limits

from mcugen.data import DataOptions, Dataset
from mcugen.data.normal import load_normal
from mcugen.errors import UsageError
from mcugen.files import PathLike
from mcugen.ir.model import Model, Samples
from mcugen.train.anomaly import train_detector
from mcugen.train.run import Listener
from mcugen.train.saving import Destination


def train_anomaly(
    data: PathLike | Samples | Dataset,
    output: PathLike | None,
    options: DataOptions | None,
    seed: int,
    listener: Listener,
    false_alarms: float = 1.0,
    **others: Any,
) -> Model:
    """`false_alarms` is in percent."""
    if others:
        raise UsageError(f"anomaly has no epochs or layers, so leave out --{min(others).replace('_', '-')}")
    if not (0 < false_alarms <= 50 and seed >= 0):
        raise UsageError("--false-alarms is a percentage above 0 and up to 50, and --seed is 0 or more")
    source = data.train if isinstance(data, Dataset) else data
    destination = None if output is None else Destination(output, [] if isinstance(source, Samples) else [source])
    pool = load_normal(source, options, seed)
    for note in pool.notes:
        listener.on_note(note)
    if len(pool.x) * false_alarms < 100:
        listener.on_note(f"{len(pool.x):,} samples cannot show a rate of {false_alarms:g}%, so it is extrapolated")
    with threadpool_limits(1, "blas"):
        model = train_detector(pool, false_alarms / 100, seed)
    if destination:
        destination.finish(model)
    return model
