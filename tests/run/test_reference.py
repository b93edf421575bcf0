"""The float tolerance accepts rounding, and little else."""

import numpy as np

from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.verify.reference import Reference


def dense(weight, inputs):
    weight = np.array(weight, np.float32)
    node = Node.of("sums", ops.Dense(weight=weight, bias=np.zeros(len(weight), np.float32)), (INPUT,))
    return Reference(Graph.chain(weight.shape[1:], (node,)), np.array([inputs], np.float32))


def differs(reference, found):
    return reference.differs("sums", np.array([found]), reference.rows("sums"))[0].tolist()


def test_it_is_relative_to_the_largest_value_however_small():
    reference = dense([[1, 0], [0, 1]], [1e-6, 0])
    assert differs(reference, [1.00005e-6, 5e-11]) == [False, False]
    assert differs(reference, [1.0002e-6, 2e-10]) == [True, True]


def test_it_widens_where_large_terms_cancel():
    reference = dense([[1, -1]], [1000.001, 1000])
    assert differs(reference, [0.0012]) == [False]
    assert differs(reference, [0.01]) == [True]


def test_nan_and_infinity_are_not_near_a_number():
    assert differs(dense([[1], [2]], [1]), [np.nan, np.inf]) == [True, True]


def test_a_near_tie_may_go_either_way():
    reference = dense([[1], [1.00001], [0.99]], [1])
    assert [bool(reference.wrong_classes(np.array([index]))[0]) for index in range(-1, 4)] == [1, 0, 0, 1, 1]


def test_a_long_sum_may_be_added_in_order():
    """Equal terms all round the same way, so the error grows faster than noise on the inputs shows."""
    weight = np.float32([0.1] * 600 + [-0.4] * 150)
    reference = dense([weight], np.ones(len(weight)))
    assert differs(reference, [np.cumsum(weight)[-1]]) == [False]
    assert differs(reference, [0.002]) == [True]
