"""Models with control flow and variables, written as expressions, and a look at what they compile to."""

import numpy as np

import circlet
from circlet.pal.ir.program import Repeat, While, all_steps


class Script:
    """A subgraph written as expressions. Tensors are Python ints; anything from NumPy is a constant."""

    def __init__(self, builder, *inputs):
        self.builder, self.graph, self.types = builder, builder.subgraph(), {}
        self.inputs = []
        for number, (type, signature) in enumerate(inputs):
            self.inputs.append(self.graph.input(f"in{number}", type, np.abs(signature), signature=signature))
            self.types[self.inputs[-1]] = type

    def tensors(self, operands):
        found = [x if type(x) is int else self.graph.constant(x) for x in operands]
        for tensor, x in zip(found, operands, strict=True):
            self.types.setdefault(tensor, None if type(x) is int else x.dtype.name)
        return found

    def emit(self, name, operands, types, **options):
        outputs = [self.graph.tensor(type, []) for type in types]
        self.types.update(zip(outputs, types, strict=True))
        self.graph.operator(name, operands, outputs, **options)
        return outputs

    def __call__(self, name, *operands, type=None, **options):
        tensors = self.tensors(operands)
        return self.emit(name, tensors, [type or self.types[tensors[0]]], **options)[0]

    def less(self, a, b):
        return self("LESS", a, b, type="bool")

    def returns(self, *outputs):
        self.graph.outputs(*self.tensors(outputs))
        return self.builder

    def function(self, tensors, body):
        inner = Script(self.builder, *[(self.types[tensor], []) for tensor in tensors])
        inner.returns(*body(inner, *inner.inputs))
        return inner.graph.index

    def while_(self, operands, test, body):
        tensors = self.tensors(operands)
        test = self.function(tensors, lambda *args, test=test: [test(*args)])
        types = [self.types[tensor] for tensor in tensors]
        return self.emit(
            "WHILE",
            tensors,
            types,
            cond_subgraph_index=test,
            body_subgraph_index=self.function(tensors, body),
        )

    def if_(self, condition, operands, then, otherwise, types=("float32",)):
        condition, *tensors = self.tensors([condition, *operands])
        indices = self.function(tensors, then), self.function(tensors, otherwise)
        return self.emit(
            "IF", [condition, *tensors], types, then_subgraph_index=indices[0], else_subgraph_index=indices[1]
        )

    def handle(self, name):
        return self.emit("VAR_HANDLE", [], ["resource"], container="", shared_name=name)[0]

    def read(self, handle, shape=(), type="float32", **details):
        out = self.graph.tensor(type, shape, **details)
        self.types[out] = type
        self.graph.operator("READ_VARIABLE", [handle], [out])
        return out

    def assign(self, handle, value):
        self.emit("ASSIGN_VARIABLE", self.tensors([handle, value]), [])


def script(*inputs):
    main = Script(circlet.ModelBuilder(), *inputs)
    return main, *main.inputs


def i32(value):
    return np.array(value, np.int32)


def f32(value):
    return np.array(value, np.float32)


ZERO, ONE = i32(0), i32(1)


def single_program(model, inputs, **settings):
    """The one program that takes all of `inputs` to the outputs, or None if Python has to step in."""
    interpreter = circlet.Interpreter(model, pal="reference", **settings)
    executable = interpreter.runtime.executor(0, interpreter.subgraph.outputs).whole(tuple(inputs))
    return executable and executable.program


def loops(program):
    return [step for step in all_steps(program.steps) if isinstance(step, Repeat | While)]
