"""`push` gives what `calc` gives for the last window, for less work."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

import mcugen
from mcugen.backend.stream.segments import chains
from mcugen.errors import McugenError, UsageError
from mcugen.ir import interpreter
from mcugen.ir.graph import InputScaling
from mcugen.ir.model import Model
from mcugen.ir.reading import Reading
from mcugen.ir.signal import Signal
from mcugen.runners.runner import Build
from mcugen.verify.probes import probe_inputs
from mcugen.verify.stream import last_stride
from tests.graphs import Builder
from tests.random_streams import random_stream
from tests.run.interface_graphs import STRICT, stream, two_in_three_out
from tests.support import assert_code_exact, check, generate, open_runner


def through(chain, steps):
    """What the last of a chain of segments gives for these steps, in Python."""
    for segment in chain:
        (source,), ends = segment.graph.inputs, range(segment.lead, len(steps) + 1, segment.stride)
        padded = np.concatenate([np.ones((segment.steps, steps.shape[1]), steps.dtype), steps])
        inputs = np.array([padded[end : end + segment.steps].reshape(source.shape) for end in ends])
        turns = [interpreter.run(segment.graph, inputs[at :: segment.phases])[0] for at in range(segment.phases)]
        steps = np.array([turns[at % segment.phases][at // segment.phases].ravel() for at in range(len(ends))])
        steps = steps[segment.warm_up :]
    return steps


def test_every_way_to_stream_a_random_graph_gives_the_results_of_the_whole_window():
    kinds = set()
    for seed in (*range(9), 17, 25):
        graph, stride = random_stream(random.Random(seed), "int8")
        signal = Signal.of(Model(graph))
        ends = range(signal.window, signal.window + 9 * stride, stride)
        steps = np.random.default_rng(seed).integers(-128, 128, (ends[-1], signal.channels), np.int8)
        windows = np.array([signal.as_input(steps[:end]).reshape(graph.input_shape) for end in ends])
        expected = interpreter.run(graph, windows)[0].reshape(len(ends), -1)
        for chain in chains(graph, signal, stride, "speed"):
            assert np.array_equal(through(chain, steps), expected), seed
            kinds.add((len(chain), bool(chain[-1].graph.states), chain[-1].phases > 1))
    assert kinds >= {(1, False, False), (1, True, False), (1, True, True), (2, False, False), (2, True, False)}


def padded(precision="int8", steps=120):
    """Padding at both ends of each layer, as the conv1d preset has."""
    scaling = InputScaling(np.arange(3, dtype=np.float32), np.full(3, 0.5, np.float32))
    net = Builder((1, steps, 3), precision, scaling=scaling if precision != "float32" else None)
    net.conv(12, (1, 5), padding="same", relu=True).max_pool((1, 2)).conv(16, (1, 5), padding="same", relu=True)
    return net.average_pool().dense(3).softmax().graph()


def framed(samples=1034):
    """Sound, which a first layer cuts into frames. The window ends 10 samples after its last frame."""
    net = Builder((1, samples, 1), "int16").conv(6, (1, 64), (1, 32), relu=True).conv(8, (1, 3), relu=True).dense(2)
    graph = net.graph()
    return replace(graph, inputs=(replace(graph.inputs[0], quant=replace(graph.inputs[0].quant, scale=1.0)),))


def channels_first():
    net = Builder((3, 60)).transpose((1, 0)).reshape((1, 60, 3)).conv(16, (1, 3)).conv(8, (1, 3), (1, 4))
    return Model.of(net.dense(2).graph(), channels_first=True)


def several_outputs():
    net = Builder((40, 1, 4)).conv(16, (5, 1))
    return net.graph([net.conv(3, (3, 1)).last, net.dense(2).last])


@pytest.mark.parametrize(
    ("model", "stride", "cpu", "mark"),
    [
        (padded(), 4, "avr", "push0_rings;"),
        (padded(), 1, "cortex-m0", "push0_rings[2]"),
        (padded("float32"), 4, "cortex-m4", "push0_steps[360]"),
        (padded(steps=8), 11, "cortex-m3", "step >= 0"),
        (framed(), 96, "cortex-m4", "push0_steps[74]"),
        (channels_first(), 4, "rv32imc", "push0_rings"),
        (several_outputs(), 2, "portable", "push0_rings"),
        (stream(zeros=False), 1, "cortex-m4", "ready_state();"),
    ],
    ids=["padding", "phases", "floats", "gaps", "frames", "channels first", "several outputs", "state"],
)
def test_the_c_is_exact_and_within_its_bounds(model, stride, cpu, mark, tmp_path):
    code = generate(model, cpu, stride=stride)
    assert mark in code.files["nerve.c"].decode()
    inputs = probe_inputs(code.model, 6)
    assert_code_exact(code, ["host"], Build("-O0", extra=STRICT), inputs, trace=False)
    runner = open_runner(code, "emulator", tmp_path, Build())
    profile, plan = runner.profile_push(*last_stride(code, inputs)[1:]), code.plan
    assert profile.flash <= plan.stream.flash <= plan.flash
    assert profile.static_ram + profile.stack <= plan.stream.ram <= plan.ram


@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        (r"push_runs < \d+", "push_runs < 3", "gives a result after"),
        (r"push_runs = 0;", "", "after a reset, gives a result"),
        (r"(PUSH0_STATE\d\[0\] = wrapped\([^;]*;)", "", "as output"),
        (r"result->index = best", "result->index = (best + 1) % 3", "gives class"),
    ],
)
def test_each_fault_of_a_stream_is_caught(old, new, what):
    code = generate(padded(), stride=4)
    source = re.sub(old.encode(), new.encode(), code.files["nerve.c"])
    (result,) = check(replace(code, files=code.files | {"nerve.c": source}), ["host"], Build("-O0"), trace=False)
    assert result.failure.function == "nerve_push" and what in result.failure.what


def test_the_parts_of_a_layer_share_its_weights():
    whole, streaming = (generate(padded(), "avr", stride=stride).plan for stride in (0, 4))
    assert streaming.stream.macs < padded().macs() / 4
    assert streaming.constant_bytes < 1.2 * whole.constant_bytes


def test_a_model_that_was_trained_on_windows_streams_unless_there_is_no_room(tmp_path):
    model = Model.of(padded(), "classification", reading=Reading(window=120, stride=4, rate_hz=12.5))
    exported = mcugen.export_model(model, tmp_path, target="cortex-m0")
    assert "NERVE_STRIDE 4 " in exported.header.read_text() and "NERVE_RATE_HZ 12.5f" in exported.header.read_text()
    bare = mcugen.export_model(model, tmp_path, target="cortex-m0", stride=0, optimize="memory")
    assert "push" not in bare.header.read_text() and not bare.no_room_to_stream
    tight = mcugen.export_model(model, tmp_path, target="cortex-m0", ram_limit=bare.ram + 600)
    assert tight.stream and tight.ram <= bare.ram + 600 < exported.ram
    assert mcugen.export_model(model, tmp_path, target="cortex-m0", ram_limit=bare.ram + 20).no_room_to_stream
    with pytest.raises(McugenError, match="only without push"):
        mcugen.export_model(model, tmp_path, target="cortex-m0", ram_limit=bare.ram + 20, stride=4)


def test_a_large_window_keeps_push_where_it_and_calc_each_fit(tmp_path):
    model = Model.of(framed(5002), reading=Reading(window=5002, rate_hz=8000))
    roomy = mcugen.export_model(model, tmp_path, target="cortex-m4", optimize="memory")
    limit = roomy.stream.flash + 100
    tight = mcugen.export_model(model, tmp_path, target="cortex-m4", optimize="memory", flash_limit=limit)
    assert tight.stream.stride == 800 and tight.stream.flash <= limit and tight.stream.ram < tight.input_bytes
    assert tight.only_one_fits == (tight.flash > limit) and not roomy.only_one_fits


@pytest.mark.parametrize(
    ("model", "stride", "message"),
    [
        (Model(two_in_three_out()), 1, "one input"),
        (Model(stream()), 2, "can only be 1"),
        (Model(padded()), -1, "from 0 to"),
        (Model.of(stream(), reading=Reading(window=4, stride=2)), 1, "can only be 2"),
        (Model(Builder((6,), scaling=InputScaling(np.arange(6.0), np.ones(6))).dense(2).graph()), 1, "by its place"),
    ],
)
def test_what_cannot_stream_is_refused(model, stride, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        mcugen.export_model(model, tmp_path, stride=stride)


def test_a_float_layer_with_a_long_stride_adds_in_the_same_order_as_on_the_whole_window():
    graph = Builder((1, 90, 5), "float32").conv(6, (1, 10), (1, 8)).clip().dense(3).graph()
    assert_code_exact(generate(graph, "cortex-m4", "memory", stride=8), ["host"], trace=False)
