"""Trees as Thumb instructions: a split is a comparison of a byte with a number, and a branch.

r0 points at the bytes, of which the most used stay in registers, and r1 is spare. Leaves that do the same share
their instructions while a short branch reaches them. The listing is made backwards, so that every distance is known.
"""

from dataclasses import dataclass

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.ir.splits import Splits

TEST_REACH, JUMP_REACH = 256, 2046  # bytes that a 16-bit branch may pass over, with a condition and without
LEAF_REACH = 200  # past this a leaf is written anew, for the splits to come
NEAR_BYTES = 32  # that a 16-bit load reaches
SPLIT_BYTES = 6  # about
LANES = 4  # tallies in a register
OPPOSITE = {"hi": "ls", "ls": "hi"}
Code = tuple[str, int]  # instructions, and their bytes


@dataclass(frozen=True)
class Listing:
    trees: tuple[str, ...]  # each one's lines
    loads: tuple[str, ...]  # that fill the registers
    lanes: tuple[str, ...]  # the registers that hold the tallies, if any do
    bytes: int


def registers(is_wide: bool, tallies: int) -> tuple[list[str], tuple[str, ...]]:
    """For bytes, the best first; and for tallies. Without those, r2 points at where the next leaf's code goes."""
    free = [f"r{number}" for number in range(2 if tallies else 3, 13)] + ["lr"] * is_wide  # else far jumps are calls
    lanes = -(-tallies // LANES) if is_wide and tallies <= 2 * LANES else 0
    return free[: len(free) - lanes], tuple(free[len(free) - lanes :])


def listing(splits: Splits, codes: Array, count: int, tallies: int, is_wide: bool) -> Listing:
    """The features index `count` bytes, of which the last go to registers. `is_wide`: it is Thumb-2."""
    free, lanes = registers(is_wide, tallies)
    homes = dict(zip(range(count - 1, splits.features.min() - 1, -1), free, strict=False))
    writer = _Writer(splits, codes.tolist(), homes, lanes, bool(tallies), is_wide)
    trees = tuple("\n".join(writer.tree(root)) for root in splits.roots.tolist())
    loads = [
        f"{writer.load(byte)[0]}; mov {home}, r1"
        if byte >= NEAR_BYTES or _is_high(home)
        else f"ldrb {home}, [r0, #{byte}]"
        for byte, home in homes.items()
    ]
    return Listing(trees, tuple(loads), lanes, writer.size + 6 * len(loads) + 48)


def _is_high(register: str) -> bool:
    return register == "lr" or int(register[1:]) > 7


class _Writer:
    """A place is a distance in bytes from the end of the last tree that was written."""

    def __init__(
        self, splits: Splits, codes: list[int], homes: dict[int, str], lanes: tuple[str, ...], tallies: bool, wide: bool
    ) -> None:
        self.features, self.children = splits.features.tolist(), splits.children.tolist()
        self.thresholds, self.sizes = splits.thresholds.astype(np.int64).tolist(), splits.sizes.tolist()
        self.codes, self.lanes, self.tallies, self.is_wide = codes, lanes, tallies, wide
        self.tests = {byte: self._test(byte, homes.get(byte)) for byte in set(self.features)}
        self.size = self.end = 0
        self.lines: list[tuple[int, str]] = []
        self.places: dict[int, int] = {}
        self.leaves: dict[int, int] = {}  # by code
        self.labels: dict[int, int] = {}  # by place

    def load(self, byte: int) -> Code:
        if byte < NEAR_BYTES or self.is_wide:
            return f"ldrb r1, [r0, #{byte}]", 2 if byte < NEAR_BYTES else 4
        return f"movs r1, #{byte}; ldrb r1, [r0, r1]", 4

    def _test(self, byte: int, home: str | None) -> Code:
        """All but the threshold."""
        if home and (self.is_wide or not _is_high(home)):
            return f"cmp {home}, #", 2 + 2 * _is_high(home)
        text, size = (f"mov r1, {home}", 2) if home else self.load(byte)
        return f"{text}; cmp r1, #", size + 2

    def tree(self, root: int) -> list[str]:
        self.lines, self.places, self.leaves, self.labels = [], {}, {}, {}
        self._put(("", 0) if self.tallies else ("strh r1, [r2]; adds r2, #2", 4))
        self.end, pending = self.size, [root]
        if root < 0:
            self._put(self._leaf(root))
        while root >= 0 and pending:
            near, far, condition = self._sides(split := pending[-1])
            if waiting := [each for each in (far, near) if each >= 0 and each not in self.places]:
                pending.append(waiting[0])
            else:
                self._split(pending.pop(), near, far, condition)
                self.places[split] = self.size
        labels = self.labels
        return [f"{labels[place]}: {text}" if place in labels else text for place, text in reversed(self.lines)]

    def _sides(self, split: int) -> tuple[int, int, str]:
        """The child that follows, the other, and when to branch to that. The larger is the likelier, so it follows."""
        low, high = self.children[split]
        sizes = [self.sizes[each] if each >= 0 else 0 for each in (low, high)]
        is_too_long = not self.is_wide and 0 < min(sizes) * SPLIT_BYTES < TEST_REACH < max(sizes) * SPLIT_BYTES
        if low < 0 and high < 0:  # one that must be written out anyway
            return (high, low, "ls") if self._shared(high, LEAF_REACH) is None else (low, high, "hi")
        return (high, low, "ls") if (sizes[1] > sizes[0]) != is_too_long else (low, high, "hi")

    def _split(self, split: int, near: int, far: int, condition: str) -> None:
        if near < 0 and far < 0 and self._shared(far, LEAF_REACH) is None:
            self._write_leaf(far)
        follows = self.places[near] if near >= 0 else self._shared(near, LEAF_REACH)
        if follows is None:
            self._write_leaf(near)
        elif follows < self.size:
            self._put(self._jump(follows))
        target = self.places[far] if far >= 0 else self._shared(far, JUMP_REACH if self.is_wide else TEST_REACH)
        if target is None or not (self.is_wide or self.size - target <= TEST_REACH):
            over = self.size
            if target is None:
                self._write_leaf(far)
            else:
                self._put(self._jump(target))
            target, condition = over, OPPOSITE[condition]
        test, size = self.tests[self.features[split]]
        size += 2 if self.size - target <= TEST_REACH else 4
        self._put((f"{test}{self.thresholds[split]}; b{condition} {self._label(target)}", size))

    def _shared(self, leaf: int, reach: int) -> int | None:
        place = self.leaves.get(self.codes[~leaf])
        return place if place is not None and self.size - place <= reach else None

    def _write_leaf(self, leaf: int) -> None:
        text, size = self._leaf(leaf)
        onward, more = self._jump(self.end) if self.size > self.end else ("", 0)
        self._put((f"{text}; {onward}" if more else text, size + more))
        self.leaves[self.codes[~leaf]] = self.size

    def _leaf(self, leaf: int) -> Code:
        code = self.codes[~leaf]
        if self.lanes:
            lane = self.lanes[code // LANES]
            return f"add {lane}, {lane}, #1 << {8 * (code % LANES)}", 4
        if self.tallies:
            return f"ldrb r1, [r0, #{code}]; adds r1, #1; strb r1, [r0, #{code}]", 6
        if code < 256:
            return f"movs r1, #{code}", 2
        if self.is_wide:
            return f"movw r1, #{code}", 4
        return f"movs r1, #{code >> 8}; lsls r1, r1, #8; adds r1, #{code & 255}", 6

    def _jump(self, place: int) -> Code:
        if self.size - place <= JUMP_REACH:
            return f"b {self._label(place)}", 2
        return f"{'b' if self.is_wide else 'bl'} {self._label(place)}", 4

    def _label(self, place: int) -> str:
        return f"{self.labels.setdefault(place, len(self.labels))}f"

    def _put(self, code: Code) -> None:
        self.size += code[1]
        self.lines.append((self.size, code[0]))
