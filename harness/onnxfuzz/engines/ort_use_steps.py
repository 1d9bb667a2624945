"""The steps by which people use an onnxruntime session, other than one plain `run` of a model in memory.

A reproducer holds the source of the steps that it needs, so they use nothing of onnxfuzz and import what
they need themselves. No step may change a model's results. `ort_uses` says when each one is taken.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def list_as_inputs(path: Any, names: Any) -> Any:
    """Declare these weights as inputs too, so that a caller could override them."""
    import onnx

    proto = onnx.load(path)
    for x in proto.graph.initializer:
        if x.name in names:
            proto.graph.input.append(onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims))
    onnx.save(proto, path)


def give_defaults(path: Any, names: Any) -> Any:
    """Give each of these inputs a weight of ones as its default. The feeds override those."""
    import onnx

    proto = onnx.load(path)
    for port in proto.graph.input:
        if port.name in names:
            kind = port.type.tensor_type
            dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
            ones = np.ones([size.dim_value for size in kind.shape.dim], dtype)
            proto.graph.initializer.append(onnx.numpy_helper.from_array(ones, port.name))
    onnx.save(proto, path)


def store_externally(path: Any, names: Any) -> Any:
    """Move these weights to a file beside the model."""
    import onnx

    proto = onnx.load(path)
    for x in proto.graph.initializer:
        if x.name in names and x.raw_data:
            onnx.external_data_helper.set_external_data(x, "weights.data")
    onnx.save(proto, path)


def load_saved(load: Any, path: Any, options: Any, suffix: Any) -> Any:
    """Have one session save the optimised model, and make another from that. The suffix picks the format."""
    options.optimized_model_filepath = path + suffix
    load(path)
    options.optimized_model_filepath = ""
    return load(path + suffix)


def run_bound(session: Any, feeds: Any) -> Any:
    """Run through IOBinding. An output whose shape is known beforehand goes into a buffer of the caller's."""
    binding, buffers = session.io_binding(), {}
    for name, x in feeds.items():
        binding.bind_cpu_input(name, x)
    for port, y in zip(session.get_outputs(), session.run(None, feeds)):  # noqa: B905
        if y.size and list(y.shape) == port.shape:
            buffers[port.name] = buffer = np.frombuffer(bytearray(b"\xa5" * y.nbytes), y.dtype)
            binding.bind_output(port.name, "cpu", 0, y.dtype.type, y.shape, buffer.ctypes.data)
        else:
            binding.bind_output(port.name)
    session.run_with_iobinding(binding)
    outputs = zip(session.get_outputs(), binding.copy_outputs_to_cpu())  # noqa: B905
    return [buffers.get(port.name, y).reshape(y.shape) for port, y in outputs]


def run_strided(session: Any, feeds: Any) -> Any:
    """Feed the same values as views in column-major order, with a gap after each element."""
    views = {name: np.zeros((*x.shape[::-1], 2), x.dtype)[..., 0].T for name, x in feeds.items()}
    for name, x in feeds.items():
        views[name][...] = x
    return session.run(None, views)


def run_and_keep(session: Any, feeds: Any) -> Any:
    """Keep the outputs of a run while the input buffers are filled with other values and run again."""
    import contextlib

    buffers = {name: x.copy() for name, x in feeds.items()}
    outputs = session.run(None, buffers)
    for name, x in other_feeds(feeds).items():
        buffers[name][...] = x
    with contextlib.suppress(Exception):  # the other values may be invalid
        session.run(None, buffers)
    return outputs


def run_concurrently(session: Any, feeds: Any) -> Any:
    """Run from four threads at once, two of them on other values. Return the least common result."""
    import concurrent.futures
    import threading

    start, other = threading.Barrier(4), other_feeds(feeds)

    def work(values: Any) -> Any:
        start.wait()
        return [session.run(None, values) for _ in range(3)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(work, values) for values in (feeds, other, feeds, other)]
    results = jobs[0].result() + jobs[2].result()
    keys = [[y.tobytes() for y in outputs] for outputs in results]
    return results[keys.index(min(keys, key=keys.count))]


def other_feeds(feeds: Any) -> Any:
    """The feeds with their floats in reverse order. Integers may be sizes or indices, so they stay."""
    return {name: np.array(np.flip(x) if x.dtype.kind == "f" else x, order="C") for name, x in feeds.items()}
