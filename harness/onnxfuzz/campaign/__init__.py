"""Targets, the atheris loop, jobs and the corpus."""
