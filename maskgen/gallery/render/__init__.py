"""The renderer of the built-in templates: `python -m maskgen.gallery.render OUT [NAME...]`."""
