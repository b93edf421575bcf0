"""Templates read as C, and so does what they print."""

import random
import re

import jinja2
import pytest

from mcugen.emit.environment import environment, folded
from mcugen.emit.index import Remainder, var
from mcugen.files import bundled
from tests.graphs import Builder, every_operator
from tests.support import assert_exact, generate, measure


def source(graph, cpu, **options):
    return generate(graph, cpu, **options).files["nerve.c"].decode()


def test_no_template_line_is_over_120_columns():
    files = [path for path in bundled("templates").rglob("*") if path.is_file()]
    wide = {path.name for path in files for line in path.read_text("utf-8").splitlines() if len(line) > 120}
    assert len(files) > 50
    assert not wide


def test_a_template_refuses_parameters_past_its_bounds():
    with pytest.raises(AssertionError, match="bound 2"):
        environment().from_string("% do require(true, 5 <= 4)\n").render()
    with pytest.raises(jinja2.UndefinedError):
        environment().from_string("% do require(misspelt)\n").render()


def test_indices_print_folded():
    x, one = var("x", 5), var("y", 1)
    printed = [var("output") + one * 480, 3 - x * 2, (x * 8 + 4) // 4, (x + 1) // 4 * 3, x - x, (x * 9).cast("int32_t")]
    assert list(map(str, printed)) == ["output", "-x * 2 + 3", "x * 2 + 1", "(x + 1) / 4 * 3", "0", "(int32_t)x * 9"]


def test_an_index_has_the_value_of_its_arithmetic():
    choose = random.Random(0)
    for _ in range(300):
        a, b, c, d, e = (choose.randint(1, 6) for _ in range(5))
        x, y = choose.randrange(50), choose.randrange(50)
        index = (var("x") * a + var("y") * b + c) // d * e - var("x") * c
        assert eval(str(index).replace("/", "//"), {"x": x, "y": y}) == (x * a + y * b + c) // d * e - x * c


@pytest.mark.parametrize("rows", [7, 25, 96, 4096, 32767])
def test_a_reciprocal_gives_every_rows_remainder(rows):
    for each in (Remainder(ring, rows) for ring in (3, 5, 6, 7, 11, 24)):
        assert all(row - (row * each.factor >> each.bits) * each.ring == row % each.ring for row in range(rows))
        assert rows * each.factor < 1 << (16 if each.product_type == "unsigned" else 32)


@pytest.mark.parametrize("cpu", ["portable", "cortex-m4"])
def test_the_c_has_no_idle_arithmetic(cpu):
    assert not re.findall(r".*(?:[+-] 0[,;)\]]|\w \* 1[,;)\] ]|\(0\) \*|>> 0\b).*", source(every_operator(), cpu))


def test_long_lines_are_folded_only_where_that_keeps_their_meaning():
    total = " + ".join(f"values[{at}]" for at in range(30))
    kept = [f"#define TOTAL {total}", f'    puts("{total}");', f"#define TWO \\\n    {total}"]
    assert [folded(text) for text in kept] == kept
    for text in (f"    output[0] = {total};", f"    /* {total} */"):
        assert folded(text).split() == text.split()
        assert max(map(len, folded(text).splitlines())) <= 120
    assert folded("    " + "x" * 130) == "    " + "x" * 130


def separable():
    net = Builder((12, 10, 16), seed=4).conv(16, (1, 1), relu=True)
    return net.depthwise(padding="same", relu=True).depthwise(padding="same", relu=True).conv(8, (1, 1)).graph()


def test_layers_and_tiles_are_named_for_what_they_do():
    code = generate(separable(), "cortex-m4", flash_limit=50_000)
    assert [layer.function for layer in code.plan.layers] == ["conv0", "depthwise1", "depthwise2", "conv3"]
    assert re.search(r"\bmultiply_chains_k16\w*\(", code.files["nerve.c"].decode())


def test_like_layers_share_a_body_and_are_still_traced_and_timed_apart():
    net = Builder((1, 1, 96), seed=4).dense(96, relu=True)
    graph = net.dense(96, relu=True).dense(96, relu=True).dense(4).graph()
    text = assert_exact(graph, "cortex-m0", flash_limit=60_000).files["nerve.c"].decode()
    assert len(re.findall(r"^    dense1_body\(", text, re.MULTILINE)) == 2
    result = measure(graph, "cortex-m0", flash_limit=60_000)
    assert all(cycles > 96 * 96 / 8 for cycles in list(result.layers.values())[:3])
    assert result.stack <= result.code.plan.stack_estimate
