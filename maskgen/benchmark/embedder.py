"""Another import path of `maskgen.Embedder`."""

from maskgen.models.embedder import Embedder

__all__ = ["Embedder"]
