"""Trees with random splits and leaves."""

import numpy as np

from mcugen.ir.ops import Trees
from mcugen.ir.splits import Splits


def random_trees(random, rows, trees=12, splits=6, results=3, width=None, aggregate="sum", shared=0.0, votes=False):
    """Thresholds are values of `rows`. A share `shared` of the branches lead to a split that another leads to."""
    roots, children, leaves, width = [], [], 0, width or results
    for _ in range(trees):
        first, count = len(children), int(random.integers(splits + 1))
        own, ends = [[None, None] for _ in range(count)], [(0, 0), (0, 1)]
        for split in range(1, count):
            parent, side = ends.pop(random.integers(len(ends)))
            own[parent][side] = first + split
            ends += [(split, 0), (split, 1)]
        for parent, side in ends if count else ():
            if parent + 1 < count and random.random() < shared:
                own[parent][side] = first + int(random.integers(parent + 1, count))
            else:
                own[parent][side], leaves = ~leaves, leaves + 1
        roots.append(first if count else ~leaves)
        children, leaves = children + own, leaves + (not count)
    features = random.integers(rows.shape[1], size=len(children)).astype(np.int32)
    thresholds = rows[random.integers(len(rows), size=len(children)), features].astype(np.float32)
    missing_low = random.random(len(children)) < shared
    values = np.eye(width)[random.integers(width, size=leaves)] if votes else random.normal(0.5, 1, (leaves, width))
    return Trees(
        splits=Splits(np.int32(roots), features, thresholds, np.int32(children).reshape(-1, 2), missing_low),
        leaves=np.float32(values / trees),
        targets=np.arange(trees, dtype=np.int32) % (results - width + 1),
        base=np.float32(random.normal(0, 1, results) * (not votes)),
        aggregate=aggregate,
        probabilities=votes,
    )
