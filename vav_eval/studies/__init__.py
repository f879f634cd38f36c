"""Reproducible experiments and benchmarks, one to a file."""
