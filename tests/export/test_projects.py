"""The project formats, built by the real tools where those are at hand."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mcugen import Model, Samples, export_model
from mcugen.emit.projects import LAYOUTS, room_beside_example
from mcugen.errors import McugenError
from mcugen.ir import ops
from mcugen.ir.graph import InputScaling
from mcugen.store.export_folder import read_export
from mcugen.targets.boards import find_board
from mcugen.toolchain.elf import read_image
from tests import needs
from tests.graphs import Builder
from tests.passes.float_graphs import chain, dense, real_outputs

ARDUINO_HARDWARE, ARDUINO_TOOLS = Path("/usr/share/arduino/hardware"), Path("/usr/share/arduino-builder")
# Debian's Arduino core uses a macro that its avr-g++ hides, so that not even an empty sketch builds without this.
CORE_FIX = "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"
SKETCH_STACK = 23  # bytes for main(), loop() and an interrupt
STRICT = "-DCMAKE_C_FLAGS=-Wall -Wextra -Wconversion -pedantic -Werror"


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pixel_model():
    random = np.random.default_rng(0)
    hidden = dense(random, 784, 32).scaled(np.full(32, 1 / 255))
    graph = chain((784,), hidden=hidden, relu=ops.Clip(), scores=dense(random, 32, 10))
    pixels = random.integers(0, 256, (50, 784), np.uint8)
    return Model.of(graph, "classification", takes_bytes=True, calibration=Samples(pixels))


def as_regression(model):
    return replace(model.with_head(task="regression", classes=()), calibration=Samples(model.calibration.x))


def cmake_build(source, build):
    needs.program("cmake", "gcc", "make")
    run("cmake", "-S", source, "-B", build, STRICT)
    run("cmake", "--build", build)
    return build


def build_sketch(library, build, fqbn="arduino:avr:uno"):
    needs.program("arduino-builder", "avr-g++")
    build.mkdir()
    folders = ["-hardware", ARDUINO_HARDWARE, "-hardware", ARDUINO_TOOLS, "-tools", ARDUINO_TOOLS]
    options = [*folders, "-libraries", library.parent, CORE_FIX, "-fqbn", fqbn, "-build-path", build]
    run("arduino-builder", "-compile", *options, library / "examples/net_example/net_example.ino")
    return read_image(build / "net_example.ino.elf")


def window_model(length, outputs=3):
    scaling = InputScaling(np.arange(6, dtype=np.float32), np.full(6, 0.5, np.float32))
    net = Builder((1, length, 6), scaling=scaling).conv(8, (1, 5), relu=True).average_pool().dense(outputs)
    return Model.of(net.graph(), "classification", tuple(f"gesture {index}" for index in range(outputs)))


@pytest.mark.parametrize("kind", ["pixels", "table", "regression", "window"])
def test_the_arduino_example_takes_no_more_than_export_allowed_for(model, tmp_path, kind):
    models = {"pixels": pixel_model(), "table": model, "regression": as_regression(model), "window": window_model(200)}
    library, uno = tmp_path / "libraries" / "net", find_board("uno")
    export_model(models[kind], library, board=uno, format="arduino", name="net", max_loss=100)
    image, export = build_sketch(library, tmp_path / "build"), read_export(library)
    ram, flash = room_beside_example(LAYOUTS["arduino"], export.model, uno)
    assert export.plan.workspace_bytes < image.static_ram
    assert "\nurl=https://" in (library / "library.properties").read_text()  # arduino-lint refuses an empty one
    assert image.static_ram + export.plan.stack_estimate + SKETCH_STACK <= uno.memory.ram_bytes - ram + export.plan.ram
    assert image.flash <= uno.memory.flash_bytes - flash + export.plan.flash


@pytest.mark.parametrize(
    ("model", "message"),
    [(window_model(270), "over the limit"), (Model(Builder((4,)).dense(400).graph()), "example's arrays take 2,004 B")],
)
def test_export_refuses_where_only_the_example_would_not_fit(model, message, tmp_path):
    export_model(model, tmp_path / "plain", board="uno")
    with pytest.raises(McugenError, match=message):
        export_model(model, tmp_path / "library", board="uno", format="arduino")


def test_the_cmake_example_prints_the_class_of_its_sample(model, folder, tmp_path):
    export_model(model, folder, format="cmake")
    stored = read_export(folder).model.calibration
    assert run(cmake_build(folder, tmp_path / "build") / "nerve_example").split() == [model.classes[stored.y[0]]]


@pytest.mark.parametrize("precision", ["int16", "float32"])
def test_the_cmake_example_prints_a_regression(model, folder, tmp_path, precision):
    export_model(as_regression(model), folder, format="cmake", precision=precision)
    printed = run(cmake_build(folder, tmp_path / "build") / "nerve_example").split()
    expected = real_outputs(model.graph, read_export(folder).model.calibration.x)[0]
    np.testing.assert_allclose(np.array(printed, float), expected, atol=0.01)


APP = """
cmake_minimum_required(VERSION 3.13)
project(app C)
{host}
add_subdirectory(first)
add_subdirectory(second)
add_executable(app main.c)
target_link_libraries(app PRIVATE first second)
"""
MAIN = """
#include "first.h"
#include "second.h"
static first_input_t a[FIRST_INPUT_SIZE];
static second_input_t b[SECOND_INPUT_SIZE];
int main(void) { return first_classify(a) != second_classify(b); }
"""
# Stand-ins for the few commands of each SDK that a component calls; the SDKs themselves are not at hand.
HOSTS = {
    "plain": "",
    "esp-idf": """
function(idf_component_register)
  cmake_parse_arguments(ARG "" "" "SRCS;INCLUDE_DIRS" ${ARGN})
  get_filename_component(component ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  add_library(${component} STATIC ${ARG_SRCS})
  target_include_directories(${component} PUBLIC ${ARG_INCLUDE_DIRS})
endfunction()""",
    "zephyr": """
set(ZEPHYR_CURRENT_MODULE_DIR module)
add_library(zephyr_interface INTERFACE)
macro(zephyr_library_named name)
  set(ZEPHYR_CURRENT_LIBRARY ${name})
  add_library(${name} STATIC "")
  target_link_libraries(${name} PUBLIC zephyr_interface)
endmacro()
function(zephyr_library_sources)
  target_sources(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_include_directories folder)
  target_include_directories(zephyr_interface INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endfunction()""",
}


@pytest.mark.parametrize("host", HOSTS)
def test_two_cmake_targets_link_into_a_users_project(model, folder, tmp_path, host):
    for name in ("first", "second"):
        export_model(model, folder / name, format="cmake", name=name)
    (folder / "CMakeLists.txt").write_text(APP.format(host=HOSTS[host]))
    (folder / "main.c").write_text(MAIN)
    run(cmake_build(folder, tmp_path / "build") / "app")
    assert not list(tmp_path.rglob("*_example"))


def test_the_platformio_manifest_names_the_header(model, folder):
    export_model(model, folder, format="platformio", name="net")
    manifest = json.loads((folder / "library.json").read_text())
    assert (manifest["name"], manifest["frameworks"]) == ("net", "*")
    assert folder / "src" / manifest["headers"] == read_export(folder).header
