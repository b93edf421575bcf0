"""Which of a file's tensors become the model's inputs and outputs, and in what shapes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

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
        samples = model.calibration
        if samples and outputs[0] is not graph.outputs[0]:  # the labels are the first output's
            samples = Samples(samples.x)
        return Model(graph.with_nodes(graph.nodes, outputs), model.sources, heads, samples and samples.of_output(0))


AS_IN_FILE = Edges()


def with_classes(model: Model, classes: Sequence[str]) -> Model:
    """With these names for the first output's classes."""
    if not classes:
        return model
    names = tuple(classes.split(",") if isinstance(classes, str) else map(str, classes))
    if model.task == "regression":
        raise UsageError("this model's task is regression: leave out --classes")
    if len(names) != model.class_count or len(set(names)) < len(names) or not all(names):
        output = model.graph.outputs[0].name
        raise UsageError(
            f"--classes must give {model.class_count:,} different names for {output!r}, not {listed(names)}"
        )
    return model.with_head(task="classification", classes=names)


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
