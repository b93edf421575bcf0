"""What the calls that take a model share."""

from pathlib import Path

from mcugen.api.load import load_model
from mcugen.files import PathLike
from mcugen.ir import interpreter
from mcugen.ir.model import Model
from mcugen.ir.numerics import Array


def as_model(model: Model | PathLike) -> Model:
    """A model, a model file, or an export's folder, which gives the model exactly as its C computes it."""
    if isinstance(model, Model):
        return model
    if Path(model).is_dir():
        from mcugen.store.export_folder import read_export  # loads the compiler, which a model file does not need

        return read_export(model).model
    return load_model(model)


def infer(model: Model, x: Array) -> tuple[Array, Array]:
    """For samples in natural units: the outputs in real units, a row each, and the class indices."""
    graph = model.graph
    stored, classes = interpreter.run(graph, interpreter.quantize_input(graph, x))
    return interpreter.dequantize(graph, graph.output, stored).reshape(len(x), -1), classes
