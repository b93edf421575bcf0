"""The tile of `depthwise`: a few neighbouring pixels of a few channels, whose products are all written out."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mcugen.backend.epilogue import Epilogue
from mcugen.backend.kernels.filters import Filters, packed, padded
from mcugen.backend.kernels.registers import Operand, Product, Run, load_work, schedule
from mcugen.backend.step import Parameters, Routine
from mcugen.ir.numerics import Array
from mcugen.targets.cost import Work
from mcugen.targets.target import Target

Language = Literal["c", "thumb1", "thumb2"]
REGISTERS = ("r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "lr", "r3")  # sums first, then operands
THUMB1_SUMS, THUMB1_OPERANDS = ("r8", "r9", "r10", "r11", "r12", "lr"), ("r3", "r4", "r5", "r6")


@dataclass(frozen=True)
class DepthwiseTile(Parameters):
    language: Language
    missing: tuple[bool, ...]  # for each row of taps, whether it ever falls outside the map
    channels: int  # of the input
    multiplier: int  # filters for each
    together: int  # filters in the tile
    row_bytes: int  # of their weights, for a row of taps
    dtype: str
    zero: int
    sums: tuple[str, ...]  # a register for each result, filter by filter
    products: tuple[Product, ...]  # of one row of taps, as C has them; a weight's place is in bytes
    runs: tuple[Run, ...]  # and as assembly has them
    epilogue: Epilogue


@dataclass(frozen=True, eq=False)
class TileFamily:
    """What all tiles of a layer share."""

    filters: Filters
    language: Language
    width: int  # pixels
    together: int = 1
    paired: bool = False  # two neighbouring inputs share a word, and so does each weight with the next, for SMLAD

    @property
    def taps(self) -> int:
        return self.filters.window.size[1]

    @property
    def row_bytes(self) -> int:
        return 4 * (self.taps // 2) if self.paired else self.taps * self.together

    def registers(self, sums: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """For sums, and for operands."""
        if self.language == "thumb1":
            return THUMB1_SUMS[:sums], THUMB1_OPERANDS
        return REGISTERS[:sums], REGISTERS[sums:]

    @cached_property
    def missing(self) -> tuple[bool, ...]:
        window, last = self.filters.window, (self.filters.result.rows - 1) * self.filters.window.stride[0]
        tops = (row * window.dilation[0] - window.padding[0] for row in range(window.size[0]))
        return tuple(top < 0 or top + last >= self.filters.source.rows for top in tops)

    def stream(self, records: Array) -> Array:
        """For Thumb-2, in words: each tile's records, and then its weights."""
        weight = self.filters.weight[..., 0]
        if self.paired:  # a word's even bytes are weights 0 and 1, and its odd bytes are 1 and 2
            weight = weight[..., np.minimum(np.arange(0, self.taps - 1, 2)[:, None] + [0, 1, 1, 2], self.taps - 1)]
        by_tile = weight.reshape(self.filters.count // self.together, self.together, -1).swapaxes(1, 2)
        flat = padded(by_tile.reshape(len(by_tile), -1), 4, axis=1).astype(np.uint8)
        words = packed(flat.reshape(len(flat), -1, 4), 8, np.uint32)
        return np.hstack([records.reshape(len(words), -1), words.reshape(len(words), -1).view(np.int32)])

    def placed(self, x: int) -> tuple[int, list[tuple[int, int, int]]]:
        """The first input column of the tile at `x`; and from there, each product's column, pixel and tap."""
        window, pixels = self.filters.window, min(self.width, self.filters.result.width - x)
        places = itertools.product(range(pixels), range(self.taps))
        left = x * window.stride[1] - window.padding[2]
        taps = [(left + pixel * window.stride[1] + tap * window.dilation[1], pixel, tap) for pixel, tap in places]
        taps = [each for each in taps if 0 <= each[0] < self.filters.source.width]
        first = min(taps)[0] if taps else 0
        parts = -(-self.taps // (len(self.registers(pixels * self.together)[1]) - 1))  # of weights in registers at once
        taps.sort(key=lambda each: (0 if self.paired else each[2] * parts // self.taps, each))
        return first, [(column - first, pixel, tap) for column, pixel, tap in taps]


def _pair_place(tap: int) -> int:
    """The byte of a weight that is paired with the next, which lies two bytes on."""
    return 4 * (tap // 2) + tap % 2


def _plain(form: TileFamily, taps: list[tuple[int, int, int]], pixels: int) -> tuple[Product, ...]:
    def place(tap: int, own: int) -> int:
        first = min(tap, form.taps - 2)  # of a pair that holds it
        return _pair_place(first) + 2 * (tap - first) if form.paired else tap * form.together + own

    return tuple(
        Product(own * pixels + pixel, Operand("x", column * form.filters.groups + own), Operand("w", place(tap, own)))
        for column, pixel, tap in taps
        for own in range(form.together)
    )


def _paired(form: TileFamily, taps: list[tuple[int, int, int]]) -> tuple[Product, ...]:
    """Each even column is joined by the next. A product's form names the halves of the input and of the weight."""
    products, step = [], form.filters.groups
    for pair, group in itertools.groupby(taps, key=lambda each: each[0] // 2):
        near, x = list(group), Operand("x", 2 * pair * step)
        if near[-1][0] % 2:
            products.append(Product(0, x, Operand("x", x.at + step), "join"))
        for column, pixel, tap in near:
            word = min(tap, form.taps - 2)
            if column % 2 == 0 and (column + 1, pixel, tap + 1) in near:
                products.append(Product(pixel, x, Operand("w", _pair_place(tap)), "d"))
            elif column % 2 == 0 or (column - 1, pixel, tap - 1) not in near:
                products.append(Product(pixel, x, Operand("w", _pair_place(word)), "bt"[column % 2] + "bt"[tap - word]))
    return tuple(products)


def _thumb1_moves(offsets: list[int]) -> int:
    """The instructions that keep a pointer within 31 bytes before each of these in turn."""
    moves = at = 0
    for offset in offsets:
        if not 0 <= offset - at < 32:
            moves, at = moves + -(-abs(offset - at) // 255), offset
    return moves


def _work(tile: DepthwiseTile, target: Target, result: Work) -> Work:
    """For one iteration of the tile's loop, given that of each result's epilogue."""
    products = [each for run in tile.runs for each in run.products]
    loads, rows, results = load_work(tile.runs), len(tile.missing), len(tile.sums)
    inputs = [operand.at for run in tile.runs for operand, _ in run.loads if operand.array == "x"]
    row = loads + Work(alu=len(inputs) * (tile.zero != 0))
    if tile.language == "thumb2":
        joins = sum(product.form == "join" for product, *_ in products)
        if any(product.form for product, *_ in products):  # each pair of weights is unpacked, and two share a load
            places = [[at for (array, at), _ in run.loads if array == "w"] for run in tile.runs]
            row += Work(alu=sum(map(len, places)), load=-sum(at % 4 and at - 1 in run for run in places for at in run))
        row += Work(load=1, alu=1 + joins, mac=len(products) - joins)
        ends = Work(load=2 + 3 * tile.together, load_run=tile.together, alu=3 + 2 * sum(tile.missing))
    elif tile.language == "thumb1":
        copies, extensions = sum(not spent for *_, spent in products), loads.load - len(inputs) * (tile.dtype != "int8")
        row += Work(load=1, alu=2 * len(products) + copies + extensions + _thumb1_moves(inputs) + 2)
        ends = Work(
            alu=10 + 2 * results + _thumb1_moves([at * tile.channels * tile.multiplier for at in range(results)]),
            load=10,
        )
    else:
        row += len(products) * Work(mac=1, spill=0.425) + Work(spill=loads.load / 4, alu=4)
        ends = Work(alu=17) + results * Work(load=2, spill=2 * (not target.has("saturate")))
    return rows * row + ends + results * (result + Work(store=1)) + Work(alu=8 * (tile.multiplier > 1), branch=1)


def tile_at(form: TileFamily, x: int, target: Target, epilogue: Epilogue, border: str) -> tuple[Routine, Work]:
    """The routine, and the work of one call."""
    filters, (_, taps) = form.filters, form.placed(x)
    pixels, source = min(form.width, filters.result.width - x), filters.source
    (sums, operands), products = form.registers(pixels * form.together), _plain(form, taps, pixels)
    runs = schedule(_paired(form, taps) if form.paired else products, operands)
    shape = form.missing, filters.groups, filters.group_size, form.together, form.row_bytes
    tile = DepthwiseTile(form.language, *shape, source.dtype, source.zero, sums, products, runs, epilogue.in_tile)
    work, rows = _work(tile, target, epilogue.tile_arithmetic(target)), filters.window.size[0]
    if form.language == "c":
        result_bytes = 80 if target.is_tuned and target.has("wide_multiply") else 130
        code_bytes = 70 + rows * (4 * (len(products) + int(load_work(runs).load)) + 10) + result_bytes * len(sums)
    else:
        code_bytes = 50 + 14 * rows + round((2.1 if form.language == "thumb1" else 3.9) * work.instructions)
    symbol = f"depthwise_{rows}x{form.taps}_{pixels}x{filters.count}{border}"
    routine = Routine("depthwise_tile", tile, code_bytes, ("settle" if form.language == "c" else "assembly",), symbol)
    return routine, Work(call=1, alu=12 + 5 * rows) + filters.count // form.together * work
