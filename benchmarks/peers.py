"""Each peer as a function that takes arrays in and gives arrays out, as its users would call it."""

import multiprocessing
import os
import tempfile
from pathlib import Path


def xnnpack(path_or_bytes, inputs):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=_bytes(path_or_bytes), num_threads=1)
    details = interpreter.get_input_details()
    for detail, array in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != array.shape:
            interpreter.resize_tensor_input(detail["index"], array.shape)
    interpreter.allocate_tensors()
    feeds = [(detail["index"], array) for detail, array in zip(details, inputs, strict=True)]
    results = [detail["index"] for detail in interpreter.get_output_details()]
    set_tensor, invoke, get_tensor = interpreter.set_tensor, interpreter.invoke, interpreter.get_tensor
    if len(feeds) == len(results) == 1:
        ((source, array),), (result,) = feeds, results

        def run_plain():
            set_tensor(source, array)
            invoke()
            return get_tensor(result)

        return run_plain

    def run():
        for index, array in feeds:
            set_tensor(index, array)
        invoke()
        return [get_tensor(index) for index in results]

    return run


def openvino(path_or_bytes, inputs):
    """In float32, where it would choose bfloat16. ONEDNN_MAX_CPU_ISA holds it to an instruction set."""
    from openvino import Core

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.tflite")).write_bytes(_bytes(path_or_bytes))
        request = Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: request.infer(list(inputs), share_inputs=True)


def tflm(path_or_bytes, inputs):
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(_bytes(path_or_bytes), arena_size=16 << 20)

    def run():
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        return interpreter.get_output(0)

    return run


def onert(path, inputs):
    os.environ["NUM_THREADS"] = "1"
    from onert import infer

    session = infer.session(str(path), "cpu")
    return lambda: session.infer(list(inputs))


def tico(path, inputs):
    import torch
    from tico.utils.model import CircleModel

    torch.set_num_threads(1)
    model, tensors = CircleModel(_bytes(path)), [torch.from_numpy(array.copy()) for array in inputs]
    return lambda: model(*tensors)


def _bytes(path_or_bytes):
    return path_or_bytes if isinstance(path_or_bytes, bytes) else path_or_bytes.read_bytes()


def _try(peer, model, inputs):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    peer(model, inputs)()


def if_it_runs(peer, model, inputs):
    """The peer's function, or None if it refuses the model or dies on it, which a child finds out."""
    child = multiprocessing.get_context("fork").Process(target=_try, args=(peer, model, inputs))
    child.start()
    child.join()
    return peer(model, inputs) if child.exitcode == 0 else None
