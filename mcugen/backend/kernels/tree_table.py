"""Trees as one table of bytes, in which each field has just the bits that it needs.

    split   [ 0 | feature | missing | threshold ] [ skip ]    the low child follows; the high one is `skip` bytes on
    leaf    [ 1 | code ]

A skip of 0 means that a longer one follows it. A low child that lies elsewhere is reached by a split that all pass.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.splits import Splits

LONGEST_SKIP = 255
NEAR = 160  # bytes within which a leaf is likely to serve one more split


class Field(NamedTuple):
    """Bits of a record, whose first byte is its lowest."""

    start: int
    bits: int

    @property
    def end(self) -> int:
        return self.start + self.bits

    @property
    def bytes(self) -> range:
        return range(self.start // 8, -(-self.end // 8))

    @classmethod
    def after(cls, start: int, values: Array) -> "Field":
        """It never spans more than four bytes."""
        bits = int(values.max(initial=0)).bit_length()
        return cls(start if start % 8 + bits <= 32 else -(-start // 8) * 8, bits)


@dataclass(frozen=True, eq=False)
class TreeTable:
    nodes: Array
    roots: Array  # where each tree begins
    feature: Field
    missing: Field
    threshold: Field
    code: Field
    long_skip: Field  # without bits if no split has one
    depth: int  # the most records before a leaf
    any_split: int  # where one lies

    @property
    def head_bytes(self) -> int:
        return -(-self.threshold.end // 8)


def pack(splits: Splits, thresholds: Array, codes: Array) -> TreeTable:
    """`thresholds` are numbers from 0, where 0 is one that every value passes. `codes` has a number for each leaf."""
    feature = Field.after(1, splits.features)
    missing = Field.after(feature.end, splits.missing_low)
    threshold, code = Field.after(missing.end, thresholds), Field.after(1, codes)
    heads = splits.features.astype(np.int64) << 1 | splits.missing_low.astype(np.int64) << missing.start
    heads |= thresholds.astype(np.int64) << threshold.start
    head_bytes = -(-threshold.end // 8)
    leaves = (codes.astype(np.int64) << code.start | 1).tolist()
    for long_bytes in (2, 4):
        writer = _Writer(heads.tolist(), splits.children.tolist(), leaves, head_bytes, code.bytes.stop, long_bytes)
        try:
            roots = [writer.tree(root) for root in splits.roots[::-1].tolist()]
            break
        except OverflowError:
            continue
    nodes, places = np.frombuffer(bytes(writer.written[::-1]), np.uint8), np.array(roots[::-1])
    long_skip = Field(8 * head_bytes + 8, 8 * long_bytes * writer.has_long)
    depth = max(writer.depths.get(root, 0) for root in splits.roots.tolist())
    any_split = len(nodes) - max(writer.places.values(), default=len(nodes))
    return TreeTable(nodes, len(nodes) - places, feature, missing, threshold, code, long_skip, depth, any_split)


class _Writer:
    """It writes backwards, so that every skip is known. A record's place is its distance from the table's end."""

    def __init__(
        self, heads: list[int], children: list[list[int]], leaves: list[int], head: int, leaf: int, long: int
    ) -> None:
        self.heads, self.children, self.leaves = heads, children, leaves
        self.head_bytes, self.leaf_bytes, self.long_bytes = head, leaf, long
        self.written, self.has_long = bytearray(), False
        self.places: dict[int, int] = {}
        self.depths: dict[int, int] = {}
        self.last_leaves: dict[int, int] = {}  # by their record

    def tree(self, root: int) -> int:
        if root < 0:
            return self._leaf(root, NEAR)
        pending, highs, places, depths = [root], dict[int, int](), self.places, self.depths
        while root not in places:
            low, high = self.children[split := pending[-1]]
            if split not in highs:
                if high >= 0 and high not in places:
                    pending.append(high)
                    continue
                highs[split] = places[high] if high >= 0 else self._leaf(high, NEAR)
                if low >= 0 and low not in places:
                    pending.append(low)
                    continue
            if low < 0:
                self._leaf(low, 0)
            elif jumps := places[low] < len(self.written):
                self._split(0, places[low])
            places[split] = self._split(self.heads[split], highs[split])
            depths[split] = 1 + max(depths[low] + jumps if low >= 0 else 0, depths.get(high, 0))
            pending.pop()
        return places[root]

    def _leaf(self, place: int, reach: int) -> int:
        record = self.leaves[~place]
        if len(self.written) - self.last_leaves.get(record, -NEAR - 1) > reach:
            self.written += record.to_bytes(self.leaf_bytes, "big")
            self.last_leaves[record] = len(self.written)
        return self.last_leaves[record]

    def _split(self, head: int, high: int) -> int:
        if (skip := len(self.written) - high + self.head_bytes + 1) > LONGEST_SKIP:
            self.written += (skip + self.long_bytes).to_bytes(self.long_bytes, "big")
            skip, self.has_long = 0, True
        self.written.append(skip)
        self.written += head.to_bytes(self.head_bytes, "big")
        return len(self.written)
