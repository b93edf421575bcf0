"""Orders the loads of an unrolled tile, so that its operands fit the registers and loads come in runs."""

from collections.abc import Sequence
from typing import NamedTuple

from mcugen.targets.cost import Work


class Operand(NamedTuple):
    array: str  # "x" or "w"
    at: int


class Product(NamedTuple):
    """sums[sum] += x * w"""

    sum: int
    x: Operand
    w: Operand
    form: str = ""  # which halves of the operands, where they hold two values


class Run(NamedTuple):
    """Loads, then the products that they make possible: each with the registers of its x and w, and one of those
    two if nothing reads it again, for CPUs whose multiply overwrites an operand."""

    loads: tuple[tuple[Operand, str], ...]
    products: tuple[tuple[Product, str, str, str | None], ...]


def schedule(products: Sequence[Product], registers: Sequence[str]) -> tuple[Run, ...]:
    """Each run is as long as the registers allow, and keeps those other operands that are needed soonest."""
    held: dict[Operand, str] = {}
    runs, at = [], 0
    while at < len(products):
        wanted: dict[Operand, None] = {}
        end = at
        while end < len(products) and len(wanted | dict.fromkeys(products[end][1:3])) <= len(registers):
            wanted |= dict.fromkeys(products[end][1:3])
            end += 1
        later = dict.fromkeys(operand for product in products[end:] for operand in (product.x, product.w))
        spare = [operand for operand in later if operand in held and operand not in wanted]
        held = {
            operand: held[operand] for operand in [*wanted, *spare[: len(registers) - len(wanted)]] if operand in held
        }
        free = [register for register in registers if register not in held.values()]
        loads = tuple(zip([operand for operand in wanted if operand not in held], free, strict=False))
        held |= loads
        runs.append((loads, [(product, held[product.x], held[product.w]) for product in products[at:end]]))
        at = end
    return _with_spent_registers(runs)


def _with_spent_registers(
    runs: list[tuple[tuple[tuple[Operand, str], ...], list[tuple[Product, str, str]]]],
) -> tuple[Run, ...]:
    marked = []
    live: set[str] = set()
    for loads, products in reversed(runs):
        backwards = []
        for product, x, w in reversed(products):
            backwards.append((product, x, w, next((register for register in (x, w) if register not in live), None)))
            live |= {x, w}
        live -= {register for _, register in loads}
        marked.append(Run(loads, tuple(reversed(backwards))))
    return tuple(reversed(marked))


def load_work(runs: Sequence[Run]) -> Work:
    return Work(load=sum(len(run.loads) for run in runs), load_run=len(runs))
