"""Mask templates: finding, loading and making them."""

from maskgen.templates.load import find_templates, load_template, load_templates

__all__ = ["find_templates", "load_template", "load_templates"]
