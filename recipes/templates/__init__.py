"""The renderer of the built-in templates: `python -m recipes.templates OUT [NAME...]`."""
