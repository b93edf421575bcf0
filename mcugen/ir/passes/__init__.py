"""Graph simplification, as a list of named passes.

A float graph keeps its meaning up to rounding. An integer graph keeps every byte of its output.
"""

from collections.abc import Sequence

from mcugen.ir.graph import Graph
from mcugen.ir.passes import absorb, affines, elementwise, layout, padding, upsampling
from mcugen.ir.passes.rewrite import Draft, Pass

MAX_ROUNDS = 8  # a pass follows a chain of any length in one sweep, so two or three rounds finish

TIDY: tuple[Pass, ...] = (
    elementwise.drop_identities,
    elementwise.merge_clips,
    elementwise.constants_to_affines,
    elementwise.mask_into_softmax,
    elementwise.gain_into_product,
    layout.merge_layouts,
    upsampling.repeats_to_gathers,
    upsampling.joins_to_gathers,
    upsampling.before_upsampling,
    layout.sink_layouts,
    absorb.into_next_weights,
    absorb.into_last_weights,
    padding.pad_into_windows,
    elementwise.pool_before_activation,
)
FOR_FLOATS = (*TIDY, affines.fold_backward, affines.fold_forward)
FOR_QUANTIZING = (*TIDY, affines.fold_backward, affines.fold_alike_forward)


def simplify(graph: Graph, passes: Sequence[Pass] = FOR_FLOATS) -> Graph:
    """The graph after the passes, with each Affine that they leave as a depthwise convolution."""
    return run_passes(run_passes(graph, passes), (*TIDY, affines.lower))


def run_passes(graph: Graph, passes: Sequence[Pass]) -> Graph:
    """Run the passes in turn until none changes anything."""
    draft = Draft(graph)
    for _ in range(MAX_ROUNDS):
        if not sum(map(draft.sweep, passes)):
            break
    return draft.finish()
