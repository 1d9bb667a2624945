"""Breakpoint coverage, crash anatomy, and the C kernels with their sanitizer build."""
