"""A source's labels as a model's class indices or targets."""

from collections.abc import Sequence

import numpy as np

from mcugen.data.labels import as_number, listing, match_classes
from mcugen.data.pool import Pool
from mcugen.errors import McugenError
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


def class_indices(pool: Pool, classes: Sequence[str]) -> Array:
    """The pool's labels as indices into `classes`: by name, or as they are if they are all indices."""
    assert pool.y is not None
    indices = match_classes(pool.names, classes)
    if pool.kind != "table" and np.all(indices < 0) and all(as_number(name) is None for name in classes):
        indices = match_classes(pool.names, [str(index) for index in range(len(classes))])
    y = indices[pool.y]
    if np.any(y < 0):
        first = int(y.argmin())
        raise McugenError(
            f"{pool.origin(first)} has the class {pool.names[pool.y[first]][:40]!r}, "
            f"which is not one of the model's: {listing(classes)}"
        )
    return np.asarray(y)


def labels_for(pool: Pool, model: Model, strict: bool) -> Array | None:
    """Labels that do not suit the model are an error if `strict`, and are otherwise dropped."""
    outputs = model.graph.output_tensors[0].size
    try:
        if pool.y is None:
            return None
        if pool.names and model.task != "regression":
            return class_indices(pool, _classes_for(pool, model, model.class_count))
        if pool.y.shape[1:] != (outputs,) or (outputs == 1 and model.task == "classification"):
            raise McugenError(f"the label of {pool.origin(0)} does not suit the model's {outputs} outputs")
    except McugenError:
        if strict:
            raise
        return None
    return pool.y.argmax(axis=1) if model.task == "classification" else pool.y  # a score for each class


def _classes_for(pool: Pool, model: Model, outputs: int) -> Sequence[str]:
    """A model may have no names for its classes. Frameworks number them in sorted order, and sort folders as text."""
    numbers = tuple(map(str, range(outputs)))
    if pool.from_folders and not model.classes:
        return sorted(pool.names if len(pool.names) == outputs else numbers)
    if len(pool.names) != outputs:
        return model.classes or numbers
    if pool.numbered and model.classes in ((), numbers):
        return pool.names
    return model.classes or (sorted(pool.names) if as_number(pool.names[-1]) is None else pool.names)
