"""A two-layer model whose C is written by hand, so that a test can plant any fault in it."""

from mcugen.backend.manifest import Layer, Plan
from mcugen.ir import ops
from mcugen.ir.graph import INPUT, Graph, Node
from mcugen.ir.model import Model
from mcugen.ir.numerics import Quant
from mcugen.runners.code import Code

HEADER = """
#include <stdint.h>
#define TOY_INPUT_SIZE 12
#define TOY_OUTPUT_SIZE 12
#define TOY_WORKSPACE_SIZE 12
#define TOY_CLASS_COUNT 12
typedef int8_t toy_input_t, toy_output_t;
typedef union { int8_t bytes[12]; uint32_t word; } toy_workspace_t;
void toy_calc(const int8_t *input, int8_t *output);
void toy_calc_r(const int8_t *input, int8_t *output, toy_workspace_t *workspace);
int toy_classify(const int8_t *input);
void toy_quantize_input(const float *values, int8_t *input);
int8_t toy_quantize_value(float value, int index);
void toy_dequantize_output(const int8_t *output, float *values);
const char *toy_class_name(int index);
"""
SOURCE = """
#include "toy.h"
#ifndef TOY_TRACE
#define TOY_TRACE(layer, values, count)
#endif
static volatile uint32_t sink;
static toy_workspace_t shared;

static __attribute__((noinline)) void floor_layer(const int8_t *input, int8_t *result)
{
    for (int i = 0; i < 12; i++) result[i] = input[i] < -100 ? -100 : input[i];
    /* FLOOR */
    TOY_TRACE(0, result, 5);
    TOY_TRACE(0, result + 5, 7);
}

static __attribute__((noinline)) void relu_layer(const int8_t *input, int8_t *result)
{
    for (int i = 0; i < 12; i++) result[i] = input[i] < 0 ? 0 : input[i];
    /* RELU */
    TOY_TRACE(1, result, 12);
}

void toy_calc_r(const int8_t *input, int8_t *output, toy_workspace_t *workspace)
{
    /* START */
    floor_layer(input, workspace->bytes);
    relu_layer(workspace->bytes, output);
    /* END */
}

void toy_calc(const int8_t *input, int8_t *output) { toy_calc_r(input, output, &shared); }

int toy_classify(const int8_t *input)
{
    int8_t scores[12];
    int best = 0;
    toy_calc(input, scores);
    for (int i = 1; i < 12; i++) if (scores[i] > scores[best]) best = i;
    return best;
}

static int8_t quantize(float value)
{
    const float steps = !(value > -128) ? -128 : value > 127 ? 127 : value;
    const int whole = (int)steps;
    return (int8_t)(whole + (steps - whole >= 0.5f) - (steps - whole <= -0.5f));
}

void toy_quantize_input(const float *values, int8_t *input)
{
    for (int i = 0; i < 12; i++) input[i] = quantize(values[i]);
}

int8_t toy_quantize_value(float value, int index)
{
    (void)index;
    return quantize(value);
}

void toy_dequantize_output(const int8_t *output, float *values)
{
    for (int i = 0; i < 12; i++) values[i] = output[i];
}

const char *toy_class_name(int index) { return &"a\\0b\\0c\\0d\\0e\\0f\\0g\\0h\\0i\\0j\\0k\\0l"[2 * index]; }
"""


def toy(cpu="portable", old="", new=""):
    """The model, with `old` in its C replaced by `new`."""
    assert old in SOURCE
    quant = Quant("int8", 1.0, 0)
    nodes = Node.of("floor", ops.Clip(-100.0), (INPUT,), quant), Node.of("relu", ops.Clip(), ("floor",), quant)
    layers = tuple(Layer(node.name, f"{node.name}_layer", (node.name,), "clip", 0, 0, "int8") for node in nodes)
    model = Model.of(Graph.chain((12,), nodes, quant), classes=tuple("abcdefghijkl"))
    files = {"toy.c": (SOURCE.replace(old, new) if old else SOURCE).encode(), "toy.h": HEADER.encode()}
    return Code("toy", files, model, Plan(cpu, layers, (), 12, 0, 64, 200, skips=False))
