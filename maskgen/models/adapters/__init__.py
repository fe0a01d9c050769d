"""Other people's models, each as an `Embedder`."""
