"""The renderer of the built-in templates: `python -m maskgen.templates.render OUT [NAME...]`."""
