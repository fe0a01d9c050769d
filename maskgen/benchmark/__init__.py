"""Pair lists, MLFW-style benchmarks and 10-fold verification. Takes any embedding function."""
