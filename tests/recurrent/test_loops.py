"""Cells in WHILE loops and written out step by step, in spellings that no one converter uses, against NumPy."""

import numpy as np
import pytest

from mcugen.errors import McugenError
from mcugen.importers.tflite.model import read_tflite
from tests.importers.oracles import run_model
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes

STEPS, FEATURES, UNITS = 5, 3, 4
FUNCTIONS = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "TANH": np.tanh,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "FULLY_CONNECTED": lambda x, weight, bias: x @ weight.T + bias,
}


class Written(list):
    """Operators. Arrays among their inputs become constants."""

    def __call__(self, kind, *inputs, shape=(1, UNITS), dtype="float32", **options):
        inputs = [each if isinstance(each, Tensor) else constant(each, "float32") for each in inputs]
        options_type = {"CONCATENATION": "ConcatenationOptions", "WHILE": "WhileOptions"}.get(kind, "NONE")
        self.append(Operator(kind, inputs, Tensor(shape, dtype), options_type, options))
        return self[-1].output


def computed(kind, *inputs):
    return FUNCTIONS[kind](*inputs)


def product(do, seed, values, size):
    random = np.random.default_rng(seed)
    return do("FULLY_CONNECTED", values, random.normal(0, 0.6, (UNITS, size)), random.normal(0, 0.5, UNITS))


def sums(do, seed, x, hidden):
    return do("ADD", product(do, (seed, 0), hidden, UNITS), product(do, (seed, 1), x, FEATURES))


def lstm(do, x, cell, hidden):
    """With hard gates, and the cell before the hidden state."""
    show, admit, forget = (do("MUL", do("RELU6", do("ADD", sums(do, at, x, hidden), 3)), 1 / 6) for at in range(3))
    cell = do("ADD", do("MUL", do("TANH", sums(do, 3, x, hidden)), admit), do("MUL", cell, forget))
    return cell, do("MUL", do("RELU", cell), show)


def gru(do, x, hidden):
    """Its update gate says how much is new."""
    update, reset = (do("LOGISTIC", sums(do, at, x, hidden)) for at in range(2))
    new = do("TANH", sums(do, 2, x, do("MUL", hidden, reset)))
    return (do("ADD", do("MUL", do("SUB", 1, update), hidden), do("MUL", new, update)),)


def short_gru(do, x, hidden):
    update, reset = (do("LOGISTIC", sums(do, at, x, hidden)) for at in range(2))
    new = do("TANH", do("ADD", do("MUL", product(do, 2, hidden, UNITS), reset), product(do, 3, x, FEATURES)))
    return (do("ADD", new, do("MUL", update, do("SUB", hidden, new))),)


def rnn(do, x, hidden):
    return (do("RELU", sums(do, 0, x, hidden)),)


def leaky(do, x, hidden):
    """None of the three."""
    return (do("ADD", do("MUL", hidden, 0.9), do("TANH", sums(do, 0, x, hidden))),)


KINDS = [(lstm, "lstm"), (gru, "gru"), (short_gru, "gru"), (rnn, "rnn")]


def starts(cell):
    return [np.full((1, UNITS), 0.25)] * (2 if cell is lstm else 1)


def looped(cell, backwards=False, steps=STEPS, until_small=False):
    """Its output is the hidden state after each step."""
    main, test, body = Written(), Written(), Written()
    shapes = [(STEPS, 1, FEATURES), (STEPS, 1, UNITS), *(each.shape for each in starts(cell))]
    tested, given = ([Tensor((1,), "int32"), *map(Tensor, shapes)] for _ in range(2))
    compared = (tested[-1], np.ones(1)) if until_small else (tested[0], constant([steps]))
    test("LESS", *compared, shape=(1,), dtype="bool")
    turn, sequence, results, *states = given
    place = body("SUB", constant([STEPS - 1]), turn, shape=(1,), dtype="int32") if backwards else turn
    x = body("RESHAPE", body("GATHER", sequence, place, shape=(1, 1, FEATURES)), shape=(1, FEATURES))
    states = cell(body, x, *states)
    older = body("SLICE", results, constant([1, 0, 0]), constant([-1, -1, -1]), shape=(STEPS - 1, 1, UNITS))
    results = body("CONCATENATION", older, body("RESHAPE", states[-1], shape=(1, 1, UNITS)), shape=shapes[1], Axis=0)
    turn = body("ADD", turn, constant([1]), shape=(1,), dtype="int32")
    source, ends = Tensor(shapes[0]), tuple(map(Tensor, shapes))
    firsts = constant([0]), source, np.zeros(shapes[1]), *starts(cell)
    main("WHILE", *firsts, shape=(1,), dtype="int32", CondSubgraphIndex=1, BodySubgraphIndex=2)
    main[0].further = ends
    subgraphs = (test, tested, [test[-1].output]), (body, given, [turn, sequence, results, *states])
    return tflite_bytes(*main, inputs=[source], outputs=[ends[1]], subgraphs=subgraphs)


def expected(cell, rows):
    found, states = [], starts(cell)
    for x in rows:
        states = cell(computed, x, *states)
        found.append(states[-1])
    return np.stack(found)


def rows():
    return np.random.default_rng(0).normal(0, 1, (STEPS, 1, FEATURES)).astype(np.float32)


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("cell", "kind"), [*KINDS, (leaky, "")])
def test_a_loop_is_known_by_what_it_computes(cell, kind, backwards):
    model = read_tflite(looped(cell, backwards))
    np.testing.assert_allclose(
        run_model(model, rows()[None])[0], expected(cell, rows()[:: 1 - 2 * backwards]), atol=1e-5
    )
    weighted = [node.op.kind for node in model.graph.nodes if node.op.macs(model.graph.shapes[node.name])]
    assert weighted == ([kind] if kind else ["dense"] * (2 * STEPS - 1))


@pytest.mark.parametrize(("cell", "kind"), KINDS)
def test_written_out_steps_become_a_loop(cell, kind):
    do, source, found = Written(), Tensor((STEPS, 1, FEATURES)), []
    states = inputs = [Tensor((1, UNITS), name=f"state{at}") for at in range(len(starts(cell)))]
    for step in range(STEPS):
        states = cell(do, do("GATHER", source, constant(step), shape=(1, FEATURES)), *states)
        found.append(states[-1])
    do("CONCATENATION", *found, shape=(STEPS, UNITS), Axis=0)
    model = read_tflite(tflite_bytes(*do, inputs=[source, *inputs]))
    row = np.concatenate([each.ravel() for each in (rows(), *starts(cell))]).astype(np.float32)
    np.testing.assert_allclose(run_model(model, row[None])[0], expected(cell, rows())[:, 0], atol=1e-5)
    assert [node.op.kind for node in model.graph.nodes if node.op.kind != "reshape"] == [kind]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"until_small": True}, "number of steps is not fixed"), ({"steps": STEPS + 1}, "indices must lie within")],
)
def test_a_loop_that_cannot_run_gets_one_line(options, cause):
    with pytest.raises(McugenError, match=rf"^[^\n]*recurrent layer[^\n]*{cause}[^\n]*$"):
        read_tflite(looped(gru, **options))
