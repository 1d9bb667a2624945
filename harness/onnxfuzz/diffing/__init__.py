"""Compares two models, or two engines, tensor by tensor.

It is not named `diff`, which is a public function.
"""
