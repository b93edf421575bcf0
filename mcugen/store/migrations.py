"""Brings the descriptions in files of an earlier format version up to today's."""

from typing import Any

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
