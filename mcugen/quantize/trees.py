"""The integer form of a model that is only trees. It needs no samples, and every input takes the same branches."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcugen.ir import interpreter
from mcugen.ir.graph import Graph, Input, Node, Output, OutputScaling
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Affine, Reshape, Softmax
from mcugen.ir.ops.trees import LARGEST_SUM, LEAF_STEPS, LOG_BITS, SHARES, Trees
from mcugen.ir.passes import TIDY, run_passes
from mcugen.ir.ranking import MISSING_KEY, Ranking, ordered
from mcugen.ir.splits import Splits, rounded_down
from mcugen.quantize.fixed_scales import BYTES
from mcugen.quantize.layer_errors import LayerError
from mcugen.quantize.observe import column_ranges
from mcugen.quantize.ranges import Activations
from mcugen.quantize.search import Quantized

EVEN_STEPS = 55_440  # the most in 16 bits that hold every fraction up to twelfths, so that ties stay ties
FINE_STEPS = 11 * 720_720  # likewise in 23 bits, up to sixteenths
GRIDS = [*range(1, 256), *(steps for steps in range(256, EVEN_STEPS + 1) if EVEN_STEPS % steps == 0)]
ROUNDING = 2.5e-7  # the share of a leaf that float32 may have lost
TRIAL_SAMPLES = 4000
FAR = 0.5  # of a column's span
RANKED = "inputs ranked among the thresholds"


def quantize_trees(model: Model, natural: Array | None, asked: Activations | None) -> Quantized | None:
    """None unless trees, with any softmax, are all of the graph that is not integer yet."""
    if not any(isinstance(node.op, Trees) for node in model.graph.nodes):
        return None
    graph = run_passes(model.graph, TIDY)
    if len(graph.inputs) > 1 or len(graph.outputs) > 1 or graph.states or not (parts := _parts(graph)):
        return None
    front, node, op, softmax = parts
    op, reached = _tried(graph, node.inputs[0], op, natural)
    source, splits, scaling = graph.inputs[0], op.splits, None
    is_regression = model.task == "regression" and not softmax
    if not front:
        source, splits = _integer_input(source, splits, model.takes_bytes, None if is_regression else natural)
    if is_regression:
        integer, quant, scaling = _for_values(op, asked or "int16")
    else:
        integer, quant = _for_classes(op, reached, asked, softmax)
    trees = Node.of(node.name, replace(integer, splits=splits), node.inputs if front else [source.name], quant)
    nodes = [*front, trees]
    if (shape := graph.shapes[graph.output]) != op.base.shape:
        nodes.append(Node.of(graph.output, Reshape(shape), [node.name], quant))
    found = Graph((source,), tuple(nodes), (replace(graph.outputs[0], tensor=nodes[-1].name, scaling=scaling),))
    return Quantized(found, (RANKED,) * bool(source.ranking), (LayerError(node.name, op.kind, 0.0, 0.0),))


def _parts(graph: Graph) -> tuple[list[Node], Node, Trees, bool] | None:
    """The integer nodes, the trees' node, their operator with any scaling after it, and whether a softmax ends it."""
    front = [node for node in graph.nodes if node.quant]
    floats = [node for node in graph.nodes[len(front) :] if not isinstance(node.op, Reshape)]
    if graph.nodes[: len(front)] != tuple(front) or not floats or not isinstance(op := floats[0].op, Trees):
        return None
    node, *tail = floats
    while tail and op.aggregate == "sum" and isinstance(affine := tail[0].op, Affine):
        op, tail = op.scaled(*(np.resize(each, op.base.shape) for each in (affine.gain, affine.offset))), tail[1:]
    softmax, is_row = (
        len(tail) == 1 and _is_plain_softmax(graph, tail[0]),
        graph.shapes[graph.output][-1] == len(op.base),
    )
    return (front, node, op, softmax) if is_row and len(tail) == softmax else None


def _is_plain_softmax(graph: Graph, node: Node) -> bool:
    op, is_row = node.op, graph.shapes[node.name][-1] == graph.size(node.name)
    return isinstance(op, Softmax) and op.beta == 1 and not op.log and op.mask is None and is_row


def _tried(graph: Graph, reads: str, op: Trees, natural: Array | None) -> tuple[Trees, Array | None]:
    """With the length of a typical walk, and the leaves that the samples reach."""
    if natural is None:
        return op, None
    stored = interpreter.quantize_input(graph, natural[:: -(-len(natural) // TRIAL_SAMPLES)])
    if reads in graph.by_name:
        stored = interpreter.run(graph.with_nodes(graph.nodes, [Output(reads, reads)]), stored)[0]
    reached, visits = zip(*op.splits.walks(stored.reshape(len(stored), -1), graph.quants.get(reads)), strict=True)
    return replace(op, visits=sum(visits) / len(stored)), np.hstack(reached)


def _integer_input(source: Input, splits: Splits, takes_bytes: bool, known: Array | None) -> tuple[Input, Splits]:
    """It stays in floats where a column has more thresholds than 16 bits can rank.

    Two more cuts give values far outside the `known` rows ranks of their own, so that `decide` can tell them.
    """
    if source.quant:
        return source, splits
    if takes_bytes:
        return replace(source, quant=BYTES), replace(splits, missing_low=np.zeros_like(splits.missing_low))
    columns, cuts = splits.features % source.shape[-1], splits.thresholds
    if known is not None and source.size == source.shape[-1]:
        low, high = column_ranges(known)
        room = FAR * np.where(high > low, high - low, np.abs(high) + 1)
        columns = np.concatenate([columns, *[np.arange(source.size)] * 2])
        cuts = np.concatenate([cuts, rounded_down(low - room), rounded_down(high + room)])
    pairs = (columns.astype(np.int64) << 32) + ordered(cuts) + MISSING_KEY
    pairs, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
    starts = np.searchsorted(pairs >> 32, np.arange(source.shape[-1] + 1)).astype(np.int32)
    ranks = (places - starts[columns])[: len(splits.features)].astype(np.float32)
    for quant in (BYTES, Quant("int16", 1.0, 0)):
        if np.diff(starts).max() < quant.high:
            return replace(source, quant=quant, ranking=Ranking(cuts[firsts], starts)), replace(
                splits, thresholds=ranks
            )
    return source, splits


def _for_classes(op: Trees, reached: Array | None, asked: Activations | None, softmax: bool) -> tuple[Trees, Quant]:
    """With the coarsest leaves that give the same classes, and in bytes if those hold the sums exactly."""
    for unit in _units(op, softmax):
        integer = replace(op.counting(unit), keeps_best=True)
        if reached is None or _same_classes(op, integer, reached):
            break
    if softmax:
        return replace(integer, softmax=True, probabilities=True, shift=-round(math.log2(unit))), SHARES[
            asked or "int16"
        ]
    low, high = integer.sum_bounds.min(), integer.sum_bounds.max()
    zero = -128 if low >= 0 and high > 127 else 0
    dtype = asked or ("int8" if max(high + zero, -low) <= 127 else "int16")
    quant = Quant(dtype, 1.0, zero * (dtype == "int8"))
    shift = max(math.ceil(math.log2(max(high, -low, 1) / (quant.high - quant.zero_point))), 0)
    return replace(integer, shift=shift), replace(quant, scale=float(np.float32(unit * 2**shift)))


def _same_classes(op: Trees, integer: Trees, reached: Array) -> bool:
    parts = np.array_split(reached, -(-reached.size * op.width // (1 << 22)), axis=1)
    return all(
        np.array_equal(op.sums(part).astype(np.float32).argmax(axis=1), integer.sums(part).argmax(axis=1))
        for part in parts
        if part.size
    )


def _units(op: Trees, by_octaves: bool) -> Iterator[float]:
    """What a leaf's integer may count, the coarsest first. One on which all leaves lie is the only one."""
    values = np.unique(np.append(op.leaves, op.base)).astype(np.float64)
    top, finest = float(np.abs(op.leaves).max()) or 1.0, 1.01 * op.reach_of_sums / LARGEST_SUM
    octaves = [2.0**-bits for bits in range(LOG_BITS + 1) if 2.0**-bits >= finest] or [1.0]
    shares = [] if by_octaves else [top / steps for steps in GRIDS if top / steps >= finest]
    for unit in sorted([*shares, *(each for each in octaves if 2 * each * EVEN_STEPS >= top)], reverse=True):
        if _lie_on(values[:: len(values) // 16 + 1], unit, top) and _lie_on(values, unit, top):
            yield unit
            return
    if by_octaves:
        yield min((each for each in octaves if each * FINE_STEPS >= np.ptp(op.leaves)), default=1.0)
        return
    if op.probabilities:
        yield max(top / EVEN_STEPS, finest)
    yield max(top / FINE_STEPS * (1 + (values[0] < 0)), finest)


def _lie_on(values: Array, unit: float, top: float) -> bool:
    return bool(np.all(np.abs(np.rint(values / unit) * unit - values) <= ROUNDING * np.abs(values).clip(top)))


def _for_values(op: Trees, dtype: Activations) -> tuple[Trees, Quant, OutputScaling]:
    """Each result's integers span all that its trees can add up to."""
    quant, (low, high), centered = Quant(dtype, 1.0, 0), op.sum_bounds, op.centered()
    middle, radius = (low + high) / 2, (high - low) / 2
    scales = np.where(radius > 0, radius, np.maximum(np.abs(middle), 1)) / (quant.high - 1)
    steps = centered.counting(scales, middle)
    room = min(LEAF_STEPS / (np.ptp(steps.leaves) + 1), LARGEST_SUM / (steps.reach_of_sums + len(op.targets)))
    shift = max(math.floor(math.log2(room)), math.ceil(math.log2(len(op.targets)) / 2) - 1, 0)
    scaling = OutputScaling((-middle / scales).astype(np.float32), scales.astype(np.float32))
    return replace(centered.counting(scales / 2**shift, middle), shift=shift), quant, scaling
