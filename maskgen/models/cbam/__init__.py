"""The CBAM-ResNet50: network, checkpoints and the bundled weights."""
