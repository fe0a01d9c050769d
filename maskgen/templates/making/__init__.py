"""Make a template of a photo of a mask."""
