"""Prepares the same pool in jaxpool and in each peer that has it, and checks that they agree."""

import functools
import math

import jax
import torch

from benchmarks import jax_calls
from benchmarks.jax_calls import INDICES, INFERENCE, TRAINING, UNPOOLING, WITH_GRADIENT
from benchmarks.report import OURS, STOCK, WITHOUT_NATIVE
from benchmarks.timing import ON_GPU, Call


def _tensor(case, array):
    """Returns a torch tensor with the values and the memory layout of `array`."""
    tensor = torch.from_dlpack(array).clone()
    return tensor.movedim(-1, 1) if case.channels_last else tensor


def _torch_pool(case, kind, job, x):
    functional = torch.nn.functional
    if job == UNPOOLING:
        window = case.size, case.stride, case.padding[0], case.shape[2:]
        pair = _torch_pool(case, kind, INDICES, x)
        return getattr(functional, f"max_unpool{case.rank}d")(*pair, *window)
    options = {"return_indices": True} if job == INDICES else {}
    if case.bins:
        return getattr(functional, f"adaptive_{kind}_pool{case.rank}d")(x, case.bins, **options)
    options |= {"dilation": case.dilation} if kind == "max" else {}
    pool = getattr(functional, f"{kind}_pool{case.rank}d")
    low, high = case.padding
    if low == high:
        return pool(x, case.size, case.stride, low, ceil_mode=case.ceil_mode, **options)
    # torch pads evenly. The cases that do not are 1-D.
    x = functional.pad(x, case.padding, value=-math.inf if kind == "max" else 0)
    y = pool(x, case.size, case.stride, **options)
    return (y[0], y[1].sub_(low)) if job == INDICES else y


def _torch_job(pool, job, x, cotangent):
    x.requires_grad_(job in WITH_GRADIENT)

    def run():
        y = pool(x)
        if job in WITH_GRADIENT:
            return y, *torch.autograd.grad(y, x, cotangent)
        return y if job == INDICES else (y,)

    return Call(run, lambda _: torch.cuda.synchronize() if ON_GPU else None)


def _torch(case, kind, job, x, cotangent, compile=False):
    has_no_kernel = kind == "avg" and case.dilation > 1
    if has_no_kernel or (compile and (ON_GPU or job in (INDICES, UNPOOLING))):
        return None
    pool = functools.partial(_torch_pool, case, kind, job)
    if compile:
        torch.compiler.reset()
        pool = torch.compile(pool, dynamic=False)
    return _torch_job(pool, job, _tensor(case, x), _tensor(case, cotangent))


def _onednn(case, kind, job, x, cotangent, blocked=False):
    """Prepares oneDNN's training kernel, through torch. Converting its arrays is not timed.

    They are channels first, or if `blocked`, in the blocks of channels that its convolutions give.
    """
    is_plain = case.dtype == "float32" and case.dilation == 1 and not case.bins
    if (kind, job) != ("max", TRAINING) or not is_plain or case.rank == 1:
        return None
    arrays = [_tensor(case, array).contiguous().to_mkldnn() for array in (x, cotangent)]
    if blocked:
        identity = torch.eye(case.shape[1]).reshape(case.shape[1], -1, *[1] * case.rank)
        convolve = getattr(torch.nn.functional, f"conv{case.rank}d")
        arrays = [convolve(array, identity.to_mkldnn()) for array in arrays]
    return _torch_job(functools.partial(_torch_pool, case, kind, job), job, *arrays)


def _onnx_runtime(case, kind, job, x, cotangent):
    """Prepares ONNX Runtime. ONNX has only channels first, so both layouts get that."""
    if ON_GPU or job != INFERENCE or case.dtype != "float32" or case.bins not in (None, 1):
        return None
    import onnx
    import onnxruntime

    operator = "MaxPool" if kind == "max" else "AveragePool"
    attributes = {
        "kernel_shape": [case.size] * case.rank,
        "strides": [case.stride] * case.rank,
        "pads": [cells for cells in case.padding for _ in range(case.rank)],
        "dilations": [case.dilation] * case.rank,
        "ceil_mode": case.ceil_mode,
    } | ({} if kind == "max" else {"count_include_pad": 1})
    if case.bins:
        operator, attributes = f"Global{operator}", {}
    helper = onnx.helper
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in [("x", case.shape), ("y", None)]
    ]
    graph = helper.make_graph([helper.make_node(operator, "x", "y", **attributes)], "pool", *ends)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 19)])
    options = onnxruntime.SessionOptions()
    # Otherwise its threads go on spinning through the next peer's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runtime = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {"x": _tensor(case, x).contiguous().numpy()}
    return Call(lambda: runtime.run(None, feed), lambda _: None)


PEERS = {
    WITHOUT_NATIVE: jax_calls.without_native_kernels,
    STOCK: jax_calls.stock_jax,
    "torch": _torch,
    "oneDNN": _onednn,
    "oneDNN, blocked": functools.partial(_onednn, blocked=True),
    "torch.compile": functools.partial(_torch, compile=True),
    "ONNX Runtime": _onnx_runtime,
}


def _answers(case, call):
    """Returns a call's results as tensors with channels first, which stay on the device."""
    results = (_tensor(case, r) if isinstance(r, jax.Array) else r for r in call.run())
    return [torch.as_tensor(result).detach().to_dense().float() for result in results]


def checked_calls(case, kind, job, peers):
    x, cotangent = jax_calls.make_input(case), jax_calls.make_cotangent(case, kind, job)
    ours = jax_calls.ours(case, kind, job, x, cotangent)
    expected = _answers(case, ours)
    if job == UNPOOLING and case.size > case.stride:
        expected.pop()  # torch's gradient counts a winner once for each window that chose it
    calls = {OURS: ours, "copy": jax_calls.copy(job, x, cotangent)}
    # Some peers add up gradients in half precision.
    tolerance = 1e-3 if case.dtype == "float32" else 0.05
    for name in peers:
        if peer := PEERS[name](case, kind, job, x, cotangent):
            for theirs, answer in zip(_answers(case, peer), expected, strict=False):
                allowed = tolerance * (1 if job == INDICES else max(1, answer.abs().max()))
                if theirs.shape != answer.shape or not (theirs - answer).abs().max() <= allowed:
                    raise RuntimeError(f"{name} and jaxpool disagree on {kind}, {job}, {case}")
            calls[name] = peer
    return calls
