"""Importing this teaches jax2onnx to export jaxpool's functions. It needs the `onnx` extra."""

try:
    from jaxpool._onnx import plugin as _plugin
except ModuleNotFoundError as error:
    message = f'{error}: jaxpool.onnx needs the onnx extra; pip install "jaxpool[onnx]"'
    raise ModuleNotFoundError(message, name=error.name) from error

__all__: list[str] = []

_plugin.register()
