"""The writers of ONNX nodes. Only `plugin.py` imports the optional packages."""
