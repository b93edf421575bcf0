"""Which of a file's tensors become the model's inputs and outputs, and in what shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mcugen.errors import McugenError, UsageError
from mcugen.ir.graph import Output
from mcugen.ir.model import Head, Model, Samples
from mcugen.ir.tensor import Shape, shape_text

NAMES_SHOWN = 8
TRIAL_SIZE = 64  # for an open size: small, and fit to be halved again and again


class OpenSizes(McugenError):
    def __init__(self, causes: Mapping[str, str], trial: "Edges") -> None:
        """`causes` are by input. `trial` has made-up sizes in the open places."""
        super().__init__("; ".join(causes.values()))
        self.causes, self.trial = causes, trial


@dataclass(frozen=True)
class Edges:
    """The user's choices."""

    input_shapes: Mapping[str, Shape] = field(default_factory=dict)  # as the file sees them; "" names a lone input
    outputs: Sequence[str] = ()  # none: the file's own

    def shapes(self, declared: Mapping[str, Shape | None]) -> list[Shape]:
        """Each input's shape. In `declared`, -1 is a dynamic size; a dynamic batch becomes 1."""
        given = dict(self.input_shapes)
        if "" in given and len(declared) == 1:
            given[next(iter(declared))] = given.pop("")
        if unknown := given.keys() - declared.keys():
            raise UsageError(
                f"--input-shape must name one of the inputs {listed(list(declared))}, not {min(unknown)!r}"
            )
        shapes = [_fixed(name, shape, given.get(name)) for name, shape in declared.items()]
        if loose := [(name, shape) for name, shape in zip(declared, shapes, strict=True) if -1 in shape]:
            given |= {name: tuple(TRIAL_SIZE if size < 0 else size for size in shape) for name, shape in loose}
            raise OpenSizes({name: _not_fixed(name, shape) for name, shape in loose}, Edges(given, self.outputs))
        return shapes

    def chosen_outputs(self, outputs: Sequence[str], tensors: Collection[str]) -> list[str]:
        if unknown := [name for name in self.outputs if name not in tensors]:
            raise UsageError(
                f"--output: the model has no tensor {unknown[0]!r}; its outputs are {listed(outputs)}, "
                "and `mcugen inspect` lists its layers"
            )
        return list(dict.fromkeys(self.outputs) or outputs)

    def applied_to(self, model: Model) -> Model:
        """For a model that needs no importing, and whose shapes are all fixed."""
        graph = model.graph
        self.shapes({source.name: source.shape for source in graph.inputs})
        if not self.outputs:
            return model
        own = {
            name: (output, head)
            for output, head in zip(graph.outputs, model.heads, strict=True)
            for name in (output.tensor, output.name)
        }
        names = self.chosen_outputs([output.name for output in graph.outputs], own.keys() | graph.by_name.keys())
        outputs, heads = zip(*(own.get(name, (Output(name, name), Head())) for name in names), strict=True)
        samples, training = model.calibration, model.training
        if outputs[0] is not graph.outputs[0]:  # the labels and the test were the first output's
            samples = samples and Samples(samples.x)
            training = {key: value for key, value in training.items() if key != "test"}
        cut = graph.with_nodes(graph.nodes, outputs)
        return Model(cut, model.sources, heads, samples and samples.of_output(0), training)


AS_IN_FILE = Edges()


def with_classes(model: Model, classes: Sequence[str]) -> Model:
    """With these names for the first output that has so many classes, unless another is plainly the classifier's."""
    if not classes:
        return model
    names = tuple(classes.split(",") if isinstance(classes, str) else map(str, classes))
    counts = {at: alone.class_count for at, alone in enumerate(model.by_output()) if alone.task != "regression"}
    if not counts:
        raise UsageError("this model's task is regression: leave out --classes")
    fitting = [at for at, count in counts.items() if count == len(names)]
    if not fitting or len(set(names)) < len(names) or not all(names):
        wanted = " or ".join(f"{count:,}" for count in sorted(set(counts.values())))
        raise UsageError(f"--classes must give {wanted} different names, not {listed(names)}")
    heads, chosen = list(model.heads), max(fitting, key=model.is_classifier)
    heads[chosen] = replace(heads[chosen], task="classification", classes=names)
    return replace(model, heads=tuple(heads))


def _fixed(name: str, declared: Shape | None, given: Shape | None) -> Shape:
    if given is None:
        if declared is None:
            raise McugenError(f"{name!r} must be a tensor of known shape: pass --input-shape {name}=SIZE,SIZE")
        return tuple(1 if size < 0 and axis == 0 else max(size, -1) for axis, size in enumerate(declared))
    if declared is not None and len(given) == len(declared) - 1:
        given = (1, *given)
    stated = given if declared is None else declared
    if len(given) != len(stated) or any(0 <= old != new or new < 1 for old, new in zip(stated, given, strict=True)):
        raise UsageError(
            f"--input-shape: {name!r} is {shape_text(stated).replace('-1', '?')}, "
            f"and cannot be {shape_text(given)}; only a size that the file leaves open can be set"
        )
    return given


def _not_fixed(name: str, shape: Shape) -> str:
    sizes = ",".join(map(str, shape)).replace("-1", "SIZE")
    return f"axis {shape.index(-1)} of {name!r} has no fixed size: pass --input-shape {name}={sizes}"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more
