"""Brings the descriptions in files of an earlier format version up to today's."""

from typing import Any

from mcugen.ir.model import Model

Json = dict[str, Any]


def model_1_to_2(old: Json) -> Json:
    """Version 1 had one input, called "input", and its last layer gave its one output."""
    new = dict(old, version=2)
    source = {"name": "input", "shape": new.pop("input_shape"), "quant": new.pop("input_quant")}
    new["inputs"] = [source | {"scaling": new.pop("input_scaling")}]
    new["outputs"] = [
        {"name": "output", "tensor": old["layers"][-1]["name"], "scaling": new.pop("output_scaling", None)}
    ]
    new["states"] = []
    new["sources"] = [{key: new.pop(key) for key in ("takes_bytes", "channels_first", "reading")}]
    new["heads"] = [{key: new.pop(key) for key in ("task", "classes")}]
    return new


def export_1_to_2(old: Json) -> Json:
    """Version 1 kept no float model and listed no functions. Its number stays, as its C is still version 1's."""
    return {"max_loss": None} | old | {"functions": ()}


def functions_of_version_1(model: Model) -> tuple[str, ...]:
    """Its `classify` gave 0 for a lone score, which is now two classes, so there it is left unchecked."""
    classify = ("classify",) * (model.graph.output_tensors[0].size > 1)
    return "calc", "calc_r", *classify, "quantize_input", "dequantize_output", *("class_name",) * bool(model.classes)
