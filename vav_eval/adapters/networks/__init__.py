"""Torch modules and ONNX models. Nothing here imports torch or ONNX Runtime until it is given one."""
