"""The examples and the firmware of a model with `push`."""

import os
import subprocess
import time
import wave

import numpy as np

from mcugen import export_model, flash_export, verify_export
from mcugen.emit.projects import LAYOUTS, room_beside_example
from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.reading import Reading
from mcugen.runners import simavr
from mcugen.runners.board.links import process_link
from mcugen.runners.code import Code
from mcugen.runners.pushes import pushes, read_pushed
from mcugen.runners.runner import Build
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board
from mcugen.verify.board import open_board
from tests import needs
from tests.export.test_projects import SKETCH_STACK, build_sketch, cmake_build, run
from tests.importers.oracles import run_micro
from tests.run.test_streaming import framed, padded
from tests.support import open_runner

CLASSES = ("rest", "wave", "punch")
GESTURES = Model.of(padded(steps=60), "classification", CLASSES, reading=Reading(window=60, stride=5, rate_hz=1000))


def class_at_rest():
    graph = GESTURES.graph
    return CLASSES[interpreter.run(graph, interpreter.quantize_input(graph, np.zeros((1, *graph.input_shape))))[1][0]]


def test_the_sketch_fits_an_uno_and_prints_a_class_for_each_stride(tmp_path):
    library, uno = tmp_path / "libraries" / "net", find_board("uno")
    export_model(GESTURES, library, board=uno, format="arduino", name="net")
    image, export = build_sketch(library, tmp_path / "build"), read_export(library)
    ram, flash = room_beside_example(LAYOUTS["arduino"], export.model, uno, 5)
    stream = export.plan.stream
    assert image.static_ram + export.plan.stack_estimate + SKETCH_STACK <= uno.memory.ram_bytes - ram + stream.ram
    assert image.flash <= uno.memory.flash_bytes - flash + stream.flash
    binary = ["avr-objcopy", "-O", "binary", "-j", ".text", "-j", ".data", "net_example.ino.elf", "sketch.bin"]
    subprocess.run(binary, cwd=tmp_path / "build", check=True)
    command, printed = (str(simavr.host_program("board")), uno.chip, str(uno.clock_hz), "sketch.bin"), b""
    with process_link(command, "simavr", tmp_path / "build") as link:
        deadline = time.monotonic() + 30
        while printed.count(b"\n") < 4 and time.monotonic() < deadline:
            printed += link.read()
    assert printed.decode().split()[:4] == [class_at_rest(), class_at_rest(), "(event)", class_at_rest()]


def test_the_cmake_example_pushes_one_window(tmp_path):
    export_model(GESTURES, tmp_path / "library", format="cmake")
    assert "nerve_push(" in (tmp_path / "library/examples/main.c").read_text()
    assert run(cmake_build(tmp_path / "library", tmp_path / "build") / "nerve_example").split() == [class_at_rest()]


def test_a_board_with_a_short_int_verifies_push(tmp_path):
    needs.program("avr-gcc")
    export_model(GESTURES, tmp_path, board="uno")
    assert verify_export(tmp_path, emulate=True, samples=4).passed


def test_a_board_with_no_room_for_the_window_is_tested_through_push(tmp_path):
    needs.program("arm-none-eabi-gcc", "qemu-system-arm")
    export_model(Model(framed(4200)), tmp_path, board="stm32vldiscovery", stride=32)
    flashed = flash_export(tmp_path, emulate=True)
    assert (flashed.verdict, flashed.stored_samples, flashed.samples) == ("passed", 0, 9)


def test_a_wake_word_from_its_sound_gives_tflite_micros_outputs_on_a_board(tmp_path):
    needs.program("arm-none-eabi-gcc", "qemu-system-arm")
    model = needs.shared("zoo/okay_nabu.tflite")
    features = np.load(model.with_suffix(".features.npy")).astype(np.int64)
    frames = np.clip((features * 256 + 333) // 666 - 128, -128, 127).astype(np.int8)
    expected = run_micro(model.read_bytes(), frames[: len(frames) // 3 * 3].reshape(-1, 3, 40)).ravel()
    export_model(model, tmp_path, board="nucleo-f401re", features="micro-frontend")
    with wave.open(str(model.with_suffix(".wav"))) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
    assert expected.max() == 255
    count = len(expected) if "IMPORT_ROUNDS" in os.environ else 6  # the emulated UART is slow
    with open_board(read_export(tmp_path), emulate=True) as board:
        calls = pushes(board.interface, samples[: 320 + 480 * count, None])
        pushed = read_pushed(board.interface, calls, board.run(calls), board.has_words)
    host = open_runner(Code.of(read_export(tmp_path)), "host", tmp_path / "host", Build("-O0"))
    calls = pushes(host.interface, samples[:, None])
    assert read_pushed(host.interface, calls, host.run(calls), True).outputs.ravel().tolist() == expected.tolist()
    assert pushed.outputs.ravel().tolist() == expected[:count].tolist()
