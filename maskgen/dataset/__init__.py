"""Dataset runs: sources, sinks, the manifest and the parallel runner."""
