"""One word is one event."""

from dataclasses import replace

import numpy as np
import pytest

import mcugen
from mcugen.api.inference import decide
from mcugen.ir import ops
from mcugen.ir.decision import EventRule
from mcugen.ir.events import find_events
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.reading import Reading
from mcugen.runners.calls import Call
from mcugen.runners.code import Code
from mcugen.runners.pushes import pushes, read_pushed
from mcugen.runners.runner import Build
from mcugen.store.export_folder import read_export
from tests.run.test_streaming import padded
from tests.support import assert_code_exact, deciding, generate, open_runner

# Its scores are its last two readings, so that a test can spell out the answers.
LAST_STEP = ops.Dense(weight=np.eye(32, dtype=np.float32)[-2:], bias=np.zeros(2, np.float32))
GRAPH = Graph.chain((1, 16, 2), [Node.of("row", ops.Reshape((32,)), [INPUT]), Node.of("scores", LAST_STEP, ["row"])])
ECHO = mcugen.Model.of(GRAPH, "classification", ("a", "b"), reading=Reading(window=16, stride=1))
READINGS = {"a": (9, 0), "b": (0, 9), ".": (0, 0)}


def spelled(events):
    return "".join("ab."[event] for event in events)


def test_the_c_and_its_twin_give_the_events_that_the_rule_says(tmp_path):
    answers = "a.aaa.aaaaaa..aabb..abbbbbb"
    expected = "...a...........a......b...."
    mcugen.export_model(ECHO, tmp_path, smoothing=2, hold_off=4, min_confidence=80)
    export = read_export(tmp_path)
    readings = np.float32([READINGS[each] for each in "." * 15 + answers])
    windows = np.lib.stride_tricks.sliding_window_view(readings, (16, 2))
    assert spelled(find_events(export.model, 1, *decide(export.model, windows)[1])) == expected

    runner = open_runner(Code.of(export), "host", tmp_path / "host", Build())
    interface, calls = runner.interface, pushes(runner.interface, readings)
    assert spelled(read_pushed(interface, calls, runner.run(calls), True).records["event"]) == expected
    two_steps = readings[18:20].tobytes() + (2).to_bytes(4, "little")  # the event is the first one's
    replies = runner.run([*pushes(interface, readings[:18]), Call(interface.functions["push_block"], two_steps)])
    assert interface.result.records(replies[-1:], True)["event"].tolist() == [0]


def test_a_stream_that_reuses_its_layers_decides_as_the_whole_window_does():
    code = generate(deciding(padded(steps=60), stride=2), "cortex-m4", stride=2)
    assert "push0_decide" in code.files["nerve.c"].decode()
    assert_code_exact(code, ["host"], trace=False)


def test_a_lone_score_has_no_event_for_its_absence():
    lone = replace(LAST_STEP, weight=LAST_STEP.weight[:1], bias=LAST_STEP.bias[:1])
    model = mcugen.Model(GRAPH.ending_with([GRAPH.nodes[0], Node.of("score", lone, ["row"])]))
    assert spelled(find_events(model, 1, np.array([0, 0, 0, 1, 1, 0, 0, 1, 1]), np.full(9, 99))) == "....b...b"


def test_bad_rules_are_refused(tmp_path):
    with pytest.raises(mcugen.McugenError, match="--smoothing is 1 to"):
        EventRule(0, 0, 0)
    with pytest.raises(mcugen.McugenError, match="a classifier that streams"):
        mcugen.export_model(ECHO, tmp_path, stride=0, hold_off=3)
