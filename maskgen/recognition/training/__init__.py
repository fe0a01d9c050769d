"""Training: the cache of crops, samples, heads, teacher and loop."""
