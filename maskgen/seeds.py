"""Where every random choice comes from."""

import hashlib

import numpy as np


def rng_for(seed: int, *keys: object) -> np.random.Generator:
    """Return a generator that depends on the seed and the keys, and on nothing else."""
    text = "\0".join(map(str, (seed, *keys))).encode(errors="surrogatepass")
    return np.random.default_rng(int.from_bytes(hashlib.sha256(text).digest()[:16]))
