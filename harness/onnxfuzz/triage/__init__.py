"""Minimising and naming failures, bisection, and the store of findings."""
