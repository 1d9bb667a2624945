"""Findings as tests that need no onnxfuzz (docs/export.md)."""
