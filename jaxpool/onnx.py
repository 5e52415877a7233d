"""Importing this teaches jax2onnx to export jaxpool's functions. It needs the `onnx` extra."""

import importlib.metadata

__all__: list[str] = []

# jax2onnx's plugins have no stable interface. The `onnx` extra pins this same release.
_RELEASE = "0.20"
_REMEDY = (
    f"jaxpool.onnx needs the onnx extra, which has jax2onnx {_RELEASE}; "
    f'pip install "jaxpool[onnx]" "jax2onnx=={_RELEASE}.*"'
)

try:
    _installed = importlib.metadata.version("jax2onnx")
    if not _installed.startswith(f"{_RELEASE}."):
        raise ImportError(f"jax2onnx {_installed} is installed, but {_REMEDY}", name="jax2onnx")
    from jaxpool._onnx import plugin as _plugin
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}: {_REMEDY}", name=error.name) from error

_plugin.register()
