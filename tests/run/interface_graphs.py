"""Small graphs with several inputs and outputs, or with state."""

from tests.graphs import INPUT, Builder

STRICT = ("-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")


def two_in_three_out(precision="int8"):
    """An int8 graph takes bytes as its second input. The last output is read by the layer that makes the first."""
    builder = Builder((4, 2, 2), precision)
    features = builder.conv(3, padding="same").reshape((24,)).dense(3).last
    side = builder.input((5,), "extra */", input_type="uint8" if precision == "int8" else None).dense(3).last
    total = builder.add(features).last
    return builder.graph([builder.softmax().last, side, total])


def stream(precision="int8", history=3, zeros=True):
    """A classifier with two states: its last few inputs, and a recurrent layer's result."""
    builder = Builder((1, 4), precision)
    past = builder.state((history, 4), builder.quant(INPUT), zeros=zeros).last
    window = builder.concat([past, INPUT], axis=0).last
    builder.slice([range(1, history + 1), range(4)]).update(past)
    features = builder.reshape((4 * history + 4,), source=window).dense(8).last
    hidden = builder.state((8,), zeros=zeros).last
    return builder.dense(8).add(features).activation("tanh").update(hidden).dense(3).softmax().graph()
