"""What keeps devices busy: several processes, loaders and CUDA graphs."""
