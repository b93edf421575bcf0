"""Resource variables, as a Graph's states. As in TFLite Micro, a variable holds bytes: nothing is rescaled."""

from dataclasses import dataclass

import numpy as np

from mcugen.errors import McugenError
from mcugen.importers.builder import Builder, Computed, Operand
from mcugen.importers.tflite.file import Operator, TensorInfo, TfliteFile
from mcugen.ir.numerics import Array, Quant
from mcugen.ir.ops import Activation
from mcugen.ir.ops.activation import table_inputs
from mcugen.ir.tensor import shape_text

KINDS = ("ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE")
Key = tuple[bytes, bytes]  # a container, and a name in it


@dataclass
class _Variable:
    state: Computed  # what it held when the call began
    value: Computed  # what it holds now


class Variables:
    """Follows the main subgraph's reads and assignments in their order."""

    def __init__(self, file: TfliteFile, builder: Builder) -> None:
        self.file, self.builder = file, builder
        self._keys = _handles(file)
        self._initial: dict[Key, Array] | None = None
        self._variables: dict[Key, _Variable] = {}

    def convert(self, operator: Operator, value: Operand | None) -> list[Operand]:
        """The operator's computed results. `value` is its second input, if it has one."""
        if operator.kind == "CALL_ONCE":
            if self._variables or self._initial is not None:
                raise McugenError("there may be only one, before any use of a variable")
            self._initial = {}  # even if its subgraph is refused
            self._initial = _assigned_constants(self.file.subgraph(operator.options.InitSubgraphIndex()))
        elif operator.kind == "READ_VARIABLE":
            info = self.file.tensors[operator.outputs[0]]
            return [self._as(self._variable(operator, info).value, info.shape, info.quant)]
        elif operator.kind == "ASSIGN_VARIABLE":
            if not isinstance(value, Computed):
                raise McugenError("a constant can be assigned only under CALL_ONCE")
            variable = self._variable(operator, self.file.tensors[operator.inputs[1]])
            state, variable.value = variable.state, value
            self.builder.update(state, self._as(value, state.shape, self.builder.quants[state.name]))
        return []

    def _variable(self, operator: Operator, info: TensorInfo) -> _Variable:
        """Its first use gives it a shape and a type."""
        if not (key := self._keys.get(operator.inputs[0])):
            raise McugenError("its first input must come from a VAR_HANDLE")
        if info.dtype != "float32" and not info.quant:
            raise McugenError(f"{info.dtype} variables are not supported: convert the model to float32 or int8")
        if key not in self._variables:
            name = key[1].decode(errors="replace")
            initial = (self._initial or {}).get(key)
            if initial is None:
                initial = np.broadcast_to(np.array(self._zero(key), info.dtype), info.shape)
            if initial.dtype != info.dtype or initial.size != np.prod(info.shape):
                raise McugenError(f"the variable {name!r} starts with another size or type")
            state = self.builder.state(name or "variable", initial.reshape(info.shape), info.quant)
            self._variables[key] = _Variable(state, state)
        return self._variables[key]

    def _zero(self, key: Key) -> int:
        """What fills a variable that CALL_ONCE does not set: the zero point of the first tensor assigned to it."""
        for operator in self.file.operators:
            if operator.kind == "ASSIGN_VARIABLE" and self._keys.get(operator.inputs[0]) == key:
                quant = self.file.tensors[operator.inputs[1]].quant
                return quant.zero_point if quant else 0
        raise McugenError(f"nothing sets the variable {key[1].decode(errors='replace')!r}")

    def _as(self, value: Computed, shape: tuple[int, ...], quant: Quant | None) -> Computed:
        """The same bytes, in this shape and at this scale."""
        own = self.builder.quants[value.name]
        if value.size != np.prod(shape) or (own and own.dtype) != (quant and quant.dtype):
            raise McugenError(f"a variable must keep its type and its size, here {shape_text(value.shape)}")
        if own and own != quant:
            if own.dtype == "int16":
                raise McugenError("an int16 variable must be read and assigned at one scale")
            self.builder.result = quant
            value = self.builder.apply(Activation("table", table=table_inputs(own).astype(own.dtype)), value)
        return self.builder.reshape(value, shape)


def _handles(file: TfliteFile) -> dict[int, Key]:
    """By the tensor that stands for the variable."""
    return {
        operator.outputs[0]: (operator.options.Container() or b"", operator.options.SharedName() or b"")
        for operator in file.operators
        if operator.kind == "VAR_HANDLE"
    }


def _assigned_constants(file: TfliteFile) -> dict[Key, Array]:
    keys, made, assigned = _handles(file), dict[int, Array](), {}

    def stored(index: int) -> Array:
        return made[index] if index in made else file.tensors[index].stored()

    for operator in file.operators:
        if operator.kind == "ASSIGN_VARIABLE":
            assigned[keys[operator.inputs[0]]] = stored(operator.inputs[1])
        elif operator.kind in ("QUANTIZE", "DEQUANTIZE"):
            source, result = file.tensors[operator.inputs[0]].quant, file.tensors[operator.outputs[0]].quant
            real = source.dequantize(stored(operator.inputs[0])) if source else stored(operator.inputs[0])
            made[operator.outputs[0]] = result.quantize(real) if result else real.astype(np.float32)
        elif operator.kind != "VAR_HANDLE":
            raise McugenError(f"it may only assign constants to variables, but it runs {operator.kind}")
    return assigned
