"""ONNX export of a whole model, and evaluation of the exported file."""
