"""The cropping and attention study, and activation maps."""
