"""Torch modules and ONNX models. Neither library is imported until it is needed."""
