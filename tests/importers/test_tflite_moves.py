"""TFLite's moves, resizes and transposed convolution: against TFLite Micro, or NumPy where that lacks the operator."""

import numpy as np
import pytest

from mcugen import McugenError
from mcugen.importers.edges import Edges
from mcugen.importers.tflite.model import read_tflite
from mcugen.ir import interpreter
from mcugen.ir.passes import simplify
from tests.importers.oracles import run_micro
from tests.importers.test_tflite_int16 import ShortMaker
from tests.importers.test_tflite_operators import ROUNDS, SAME, VALID, Maker
from tests.importers.tflite_files import Operator, Tensor, constant, tflite_bytes

MASKS = ("BeginMask", "EndMask", "EllipsisMask", "NewAxisMask", "ShrinkAxisMask")


def _moved(make, kind, source, move, inputs, *options):
    """An operator that must do as this NumPy function does."""
    result = make.like(source)
    result.shape = move(np.zeros(source.shape)).shape
    return [Operator(kind, [source, *map(constant, inputs)], result, *options)], move


def _strided(make, source, index):
    numbers, masks = [], dict.fromkeys(MASKS, 0)
    for at, entry in enumerate(index):
        if isinstance(entry, slice):
            numbers.append((entry.start or 0, entry.stop or 0, entry.step))
            masks["BeginMask"] |= (entry.start is None) << at
            masks["EndMask"] |= (entry.stop is None) << at
        else:
            numbers.append((entry, entry + 1, 1) if isinstance(entry, int) else (0, 0, 1))
            masks[{None: "NewAxisMask", ...: "EllipsisMask"}.get(entry, "ShrinkAxisMask")] |= 1 << at
    inputs = zip(*numbers, strict=True)
    return _moved(make, "STRIDED_SLICE", source, lambda x: x[tuple(index)], inputs, "StridedSliceOptions", masks)


def _entry(make, size):
    if not make.number(0, 4):
        return make.number(-size, size - 1)
    while True:
        start, stop = (make.number(-size - 1, size + 1) if make.number(0, 2) else None for _ in range(2))
        if range(size)[entry := slice(start, stop, [1, 1, 2, 3, -1, -2][make.number(0, 5)])]:
            return entry


def strided_slice(make, kind):
    source = make.map()
    return _strided(make, source, [slice(None, None, 1), *(_entry(make, size) for size in source.shape[1:])])


def new_axes(make, kind):
    source = make.map()
    index = [..., _entry(make, source.shape[-1])] if make.number(0, 1) else [0, _entry(make, source.shape[1])]
    index.insert(make.number(0, 2), None)
    return _strided(make, source, index)


def plain_slice(make, kind):
    source = make.map()
    starts = [make.number(0, size - 1) for size in source.shape]
    sizes = [make.number(0, size - start) or -1 for size, start in zip(source.shape, starts, strict=True)]
    index = tuple(slice(at, None if size < 0 else at + size) for at, size in zip(starts, sizes, strict=True))
    return _moved(make, kind, source, lambda x: x[index], [starts, sizes])


def _swapped(make, kind, inputs, parts, axis, join, *options):
    """The parts are joined again in the other order."""
    whole = join([np.zeros(part.shape) for part in parts], axis).shape
    joining = ("PackOptions", {"ValuesCount": len(parts)}) if join is np.stack else ("ConcatenationOptions", {})
    joining[1]["Axis"] = axis
    last = Operator("PACK" if join is np.stack else "CONCATENATION", parts[::-1], make.like(parts[0], whole), *joining)
    return [Operator(kind, inputs, parts[0], *options, tuple(parts[1:])), last], None


def split(make, kind):
    source, axis = make.tensor((1, 6, 12, 6)), [1, 2, 3, -1, -2][make.number(0, 4)]
    count, length = make.number(2, 3), source.shape[axis]
    sizes = [length // count] * count if kind == "SPLIT" else [1, length - 3, 2]
    parts = [make.like(source, np.zeros(source.shape).take(range(size), axis).shape) for size in sizes]
    if kind == "SPLIT":
        inputs, options = [constant(axis), source], "SplitOptions"
    else:
        sizes[make.number(0, 2)] = -1
        inputs, options = [source, constant(sizes), constant(axis)], "SplitVOptions"
    return _swapped(make, kind, inputs, parts, axis, np.concatenate, options, {"NumSplits": len(parts)})


def unpack(make, kind):
    source, axis = make.map(), make.number(-4, 3)
    parts = [make.like(source, part.shape) for part in np.moveaxis(np.zeros(source.shape), axis, 0)]
    options = {"Num": len(parts), "Axis": axis}
    return _swapped(make, kind, [source], parts, make.number(-4, 3), np.stack, "UnpackOptions", options)


def gather(make, kind):
    source, axis = make.map(), make.number(-3, 3)
    indices = make.random.integers(0, source.shape[axis], [(1,), (2,), (9,), (2, 3)][make.number(0, 3)])
    return _moved(make, kind, source, lambda x: x.take(indices, axis), [indices], "GatherOptions", {"Axis": axis})


def gather_points(make, kind):
    """A grid of points, or points anywhere."""
    source = make.tensor((4, 5, 3))
    rows, columns = make.random.integers(0, 4, (6, make.number(1, 2))), make.random.integers(0, 5, (1, 2))
    points = np.stack(np.broadcast_arrays(rows, columns), -1)[..., : make.number(1, 2)]
    return _moved(make, kind, source, lambda x: x[tuple(np.moveaxis(points, -1, 0))], [points])


def tile(make, kind):
    source, times = make.tensor(tuple(make.random.integers(1, 4, 4))), make.random.integers(1, 4, 4)
    if kind == "TILE":
        return _moved(make, kind, source, lambda x: np.tile(x, times), [times])
    shape = (2, *np.where(np.equal(source.shape, 1), times, source.shape))
    return _moved(make, kind, source, lambda x: np.broadcast_to(x, shape), [shape])


def reverse(make, kind):
    axes = [(1,), (2,), (3,), (1, 2)][make.number(0, 3)]
    return _moved(make, kind, make.map(), lambda x: np.flip(x, axes), [axes])


def mirror_pad(make, kind):
    source, mode = make.map(), make.number(0, 1)
    widths = [[make.number(0, size - 1) for _ in range(2)] for size in source.shape]
    options = "MirrorPadOptions", {"Mode": mode}
    return _moved(make, kind, source, lambda x: np.pad(x, widths, ["reflect", "symmetric"][mode]), [widths], *options)


def shuffle(make, kind):
    block, (height, width, depth) = make.number(1, 3), make.random.integers(1, 4, 3)
    deep = make.tensor((1, height, width, depth * block**2))
    source, result = (deep, make.like(deep, (1, height * block, width * block, depth)))[:: 1 if kind[0] == "D" else -1]
    return [Operator(kind, [source], result, f"{kind.title().replace('_', '')}Options", {"BlockSize": block})], None


def resize(make, kind):
    source, style = make.tensor((1, make.number(1, 9), make.number(1, 9), make.number(1, 4))), make.number(0, 2)
    size = [make.number(1, 20) if make.number(0, 1) else length * make.number(1, 4) for length in source.shape[1:3]]
    options = f"{kind.title().replace('_', '')}Options", {"AlignCorners": style == 1, "HalfPixelCenters": style == 2}
    return [Operator(kind, [source, constant(size)], make.like(source, (1, *size, source.shape[3])), *options)], None


def transposed_convolution(make, kind):
    channels, filters = [(3, 1), (2, 5), (32, 24)][make.number(0, 2)]
    source, padding = make.tensor((1, make.number(1, 5), make.number(1, 5), channels)), make.number(SAME, VALID)
    size, stride = make.random.integers(1, 6, 2), make.random.integers(1, 4, 2)
    spare = make.random.integers(0, stride)
    lengths = np.multiply(source.shape[1:3], stride) + (size - stride + spare if padding == VALID else -spare)
    (_, weights, bias), result = make.weighted(source, (filters, *size, channels), 0, (1, *lengths, filters))
    if source.dtype == "int16":  # TFLite Micro has no int32 form
        bias = constant(bias.data, "int64", bias.scale)
    inputs = [constant(result.shape), weights, source, bias][: make.number(3, 4)]
    options = {"Padding": padding, "StrideH": stride[0], "StrideW": stride[1], **make.fused()}
    return [Operator(kind, inputs, result, "TransposeConvOptions", options)], None


MAKERS = {
    kind: maker
    for maker, kinds in {
        strided_slice: "STRIDED_SLICE",
        new_axes: "masks",
        plain_slice: "SLICE",
        split: "SPLIT SPLIT_V",
        unpack: "UNPACK",
        gather: "GATHER",
        gather_points: "GATHER_ND",
        tile: "TILE BROADCAST_TO",
        reverse: "REVERSE_V2",
        mirror_pad: "MIRROR_PAD",
        shuffle: "DEPTH_TO_SPACE SPACE_TO_DEPTH",
        resize: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
        transposed_convolution: "TRANSPOSE_CONV",
    }.items()
    for kind in kinds.split()
}
NOT_IN_MICRO = {"masks", "TILE"}
NOT_IN_INT16 = {"GATHER", "GATHER_ND", "MIRROR_PAD", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_BILINEAR"}  # there
CASES = [(kind, dtype) for dtype in ("int8", "float32") for kind in MAKERS]
CASES += [(kind, "int16") for kind in MAKERS if kind not in NOT_IN_INT16]


@pytest.mark.parametrize(("kind", "dtype"), CASES)
def test_it_gives_tflite_micros_results(kind, dtype):
    for seed in range(ROUNDS // (1 if dtype == "int8" else 4)):
        make = ShortMaker(seed) if dtype == "int16" else Maker(seed, dtype)
        operators, move = MAKERS[kind](make, kind)
        source = next(tensor for tensor in operators[0].inputs if tensor.data is None)
        content, inputs = tflite_bytes(*operators, inputs=[source]), make.values((3, *source.shape))
        graph = simplify(read_tflite(content).graph)
        ours = interpreter.run(graph, inputs.reshape(3, *graph.input_shape))[0].ravel()
        theirs = np.array(list(map(move, inputs))) if kind in NOT_IN_MICRO else run_micro(content, inputs)
        tolerance = 0 if make.is_integer else 2e-4
        np.testing.assert_allclose(1.0 * ours, theirs.ravel(), tolerance, tolerance, err_msg=f"seed {seed}")


def test_shape_arithmetic_leaves_only_its_result():
    source, shape, length = Tensor((1, 5)), Tensor((2,), "int32"), Tensor((), "int32")
    counted, ramp, twos, zeros = Tensor((5,), "int32"), Tensor((5,)), Tensor((1, 5)), Tensor((1, 5))
    scaled, summed = Tensor((1, 5)), Tensor((1, 5))
    last = [shape, constant([1]), constant([2]), constant([1])]
    content = tflite_bytes(
        Operator("SHAPE", [source], shape),
        Operator("STRIDED_SLICE", last, length, "StridedSliceOptions", {"ShrinkAxisMask": 1}),
        Operator("RANGE", [constant(0), length, constant(1)], counted),
        Operator("CAST", [counted], ramp),
        Operator("FILL", [shape, constant(2, "float32")], twos),
        Operator("ZEROS_LIKE", [source], zeros),
        Operator("MUL", [ramp, twos], scaled),
        Operator("ADD", [scaled, zeros], summed),
        Operator("ADD", [source, summed], Tensor((1, 5))),
    )
    graph = read_tflite(content).graph
    assert len(graph.nodes) == 1
    assert interpreter.run(graph, np.ones((1, 5), np.float32))[0].tolist() == [[1, 3, 5, 7, 9]]


@pytest.mark.parametrize(
    ("kind", "inputs", "cause"),
    [
        ("GATHER", [[1]], "its indices must lie within"),
        ("TILE", [[1, 1 << 20, 1 << 20, 1]], "limit"),
        ("MIRROR_PAD", [[[0, 0], [1 << 30, 0], [0, 0], [0, 0]]], "limit"),
        ("RESIZE_BILINEAR", [[1 << 20, 1 << 20]], "limit"),
        ("RESIZE_NEAREST_NEIGHBOR", [[1 << 30, 2]], "limit"),
        ("SPLIT_V", [[4], 1], "do not add up"),
    ],
)
def test_bad_numbers_are_refused(kind, inputs, cause):
    with pytest.raises(McugenError, match=cause):
        read_tflite(tflite_bytes(Operator(kind, [Tensor((1, 3, 3, 2)), *map(constant, inputs)], Tensor(()))))


def test_a_detectors_last_step_is_refused_with_the_cut_that_works():
    source, boxes, scores = Tensor((1, 6, 4)), Tensor((1, 6, 4), name="boxes"), Tensor((1, 6, 4), name="scores")
    content = tflite_bytes(
        Operator("TANH", [source], boxes),
        Operator("LOGISTIC", [source], scores),
        Operator("NON_MAX_SUPPRESSION_V4", [boxes, scores, constant(3)], Tensor((3,))),
    )
    with pytest.raises(McugenError, match="before it with --output 'boxes' --output 'scores', and"):
        read_tflite(content)
    assert [output.name for output in read_tflite(content, Edges(outputs=("boxes", "scores"))).graph.outputs] == [
        "boxes",
        "scores",
    ]
