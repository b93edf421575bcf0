"""WHILE loops with a fixed count, as Keras 3 writes its recurrent layers.

A loop's arithmetic is imported once, and recognised as a cell. The rest of it only counts and moves values. That is run
for every iteration with labels in place of the values, which shows what each reads and where its results end up.
A loop that is no LSTM, GRU or simple recurrent layer is unrolled.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.importers import moves
from mcugen.importers.builder import Builder, Computed, Fixed, Operand, TooLarge
from mcugen.importers.recurrent.cell import Cell
from mcugen.importers.recurrent.layer import constant, recurrent
from mcugen.importers.refusals import DAMAGE
from mcugen.importers.tflite.file import Operator, TfliteFile
from mcugen.importers.tflite.iterations import MOVES, Iterations, count_iterations, is_counter
from mcugen.ir.ops.recurrent import Recurrent
from mcugen.ir.passes.spelled_out import fuse_spelled_out
from mcugen.ir.tensor import Tensor

ITERATION_ELEMENTS = 2048  # what an iteration counts as, towards the limit on an import's work
Tensors = dict[int, Operand]
# Converts a subgraph's operators from the given tensors on, and gives a way to look up any tensor.
Inline = Callable[[TfliteFile, Sequence[Operator], Tensors, Builder], Callable[[int], Operand]]


def while_loop(
    file: TfliteFile, operator: Operator, builder: Builder, starts: list[Operand], inline: Inline
) -> list[Operand]:
    condition, body = map(file.subgraph, (operator.options.CondSubgraphIndex(), operator.options.BodySubgraphIndex()))
    if any(each.kind == "WHILE" for each in (*condition.operators, *body.operators)):
        raise McugenError("a loop within a loop is not supported")
    if not len(starts) == len(condition.inputs) == len(body.inputs) == len(body.outputs) == len(operator.outputs):
        raise McugenError("a recurrent layer's loop is damaged: its parts do not have the same variables")
    builder.works_along([0])
    try:
        count = count_iterations(condition, body, starts)
        builder.start(builder.label, [Computed.of("", (count, ITERATION_ELEMENTS))])
        loop = _Loop(body, starts, count, inline)
        if count and (results := loop.as_layer(builder)):
            return results
        starts = loop.computed_starts(builder)
        limits.check("the loop, written out,", count * len(body.operators), 4 * limits.GRAPH_NODES, "operators")
        for _ in range(count):
            tensor = inline(body, body.operators, dict(zip(body.inputs, starts, strict=True)), builder)
            starts = list(map(tensor, body.outputs))
    except TooLarge:
        raise
    except McugenError as error:
        raise McugenError(f"in a recurrent layer's loop, {error}") from error
    except DAMAGE as error:
        raise McugenError("a recurrent layer's loop is damaged: its operators do not fit each other") from error
    return starts


@dataclass(frozen=True, eq=False)
class _Loop:
    body: TfliteFile
    starts: list[Operand]
    count: int
    inline: Inline

    @cached_property
    def _start_of(self) -> Tensors:
        return dict(zip(self.body.inputs, self.starts, strict=True))

    @cached_property
    def _steady(self) -> set[int]:
        """The variables that no iteration changes."""
        return {before for before, after in zip(self.body.inputs, self.body.outputs, strict=True) if before == after}

    def _is_real(self, index: int) -> bool:
        return not is_counter(self.body, index)

    @cached_property
    def _parts(self) -> tuple[list[Operator], list[int], list[int], list[int]]:
        """The cell's operators; what the counters pick for it, the variables that it reads, and its results."""
        counted = {at for at in self.body.inputs if at not in self._steady and not self._is_real(at)}
        picked = set[int]()
        for each in self.body.operators:
            if counted.intersection(each.inputs):
                picked.update(filter(self._is_real, each.outputs))
                counted.update(itertools.filterfalse(self._is_real, each.outputs))
        moved, needed, results, operators = set(self.body.outputs), set[int](), list[int](), list[Operator]()
        for each in reversed(self.body.operators):
            is_arithmetic = each.kind not in MOVES and any(map(self._is_real, each.outputs))
            if is_arithmetic:
                results += moved.intersection(each.outputs)
            elif moved.intersection(each.outputs):
                moved.update(each.inputs)
            if is_arithmetic or (needed - picked).intersection(each.outputs):
                operators.insert(0, each)
                needed.update(each.inputs)
        variables = [at for at in self.body.inputs if at in needed]
        states = [at for at in variables if at not in self._steady or isinstance(self._start_of[at], Computed)]
        return operators, sorted(needed & picked), states, results

    def computed_starts(self, builder: Builder) -> list[Operand]:
        """With constant states as nodes, so that the first iteration's arithmetic is imported as the others' is."""
        return [
            Computed.of(constant(builder, start), start.shape)
            if isinstance(start, Fixed) and at in self._parts[2] and self._is_real(at)
            else start
            for at, start in self._start_of.items()
        ]

    def as_layer(self, builder: Builder) -> list[Operand] | None:
        _, picked, states, results = self._parts
        if len(picked) != 1 or not 1 <= len(states) == len(results) <= 2 or not all(map(self._is_real, states)):
            return None
        if any(self.body.tensors[at].dtype != "float32" for at in (*picked, *states, *results)):
            return None
        iterations = Iterations(self.body, self.starts, self.count, picked[0], states, results)
        traversal = iterations.traversal()
        if not traversal or not isinstance(source := self.starts[traversal.variable], Computed):
            return None
        for order in itertools.permutations(range(len(states))):
            ordered = [states[at] for at in order], [traversal.updates[at] for at in order]
            if op := self._layer(traversal.shape, *ordered, backwards=traversal.backwards):
                break
        else:
            return None
        if not (final_values := iterations.final_values(ordered[1])):
            return None
        sequence = builder.reshape(source, (self.count, -1, op.input_weight.shape[1]))
        steps, last = recurrent(builder, op, sequence, 0, [self._start_of[at] for at in ordered[0]])
        backwards = moves.along(builder, steps, 0, slice(None, None, -1))
        values = {"in turn": (steps, backwards)[op.backwards], "reversed": (backwards, steps)[op.backwards]}
        values |= dict(zip(("hidden", "cell"), last, strict=False))
        return [
            ending if isinstance(ending, Computed | Fixed) else moves.reshaped(builder, values[ending[0]], ending[1])
            for ending in final_values
        ]

    def _layer(
        self, shape: tuple[int, ...], states: list[int], updates: list[int], backwards: bool
    ) -> Recurrent | None:
        """The cell, imported by itself."""
        operators, picked, _, _ = self._parts
        shapes = [shape, *(self._start_of[at].shape for at in states)]
        builder = Builder([Tensor(f"given{at}", each) for at, each in enumerate(shapes)], 1)
        given = self._start_of | dict(zip((*picked, *states), builder.inputs, strict=True))
        tensor = self.inline(self.body, operators, given, builder)
        graph = fuse_spelled_out(builder.graph([(f"update{at}", tensor(at)) for at in updates]))
        source, *names = (each.name for each in graph.inputs)
        if graph.quants:  # its bytes depend on how each operator rounds
            return None
        cell = Cell(graph, graph.nodes, source, names, graph.kept, math.prod(shape[:-1]))
        return replace(op, backwards=backwards) if (op := cell.layer(self.count)) else None
