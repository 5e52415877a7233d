"""Importing this teaches jax2onnx to export jaxpool's functions. It needs the `onnx` extra."""

from jaxpool._onnx import plugin as _plugin

__all__: list[str] = []

_plugin.register()
