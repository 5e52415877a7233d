"""Writes each job as ONNX nodes, for jax2onnx. Only `jaxpool.onnx` imports this."""
