"""Comparing two models, or two engines, tensor by tensor. The name `onnxfuzz.diff` is the function."""
