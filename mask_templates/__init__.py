"""The built-in mask templates: data only, read by `maskgen.templates`."""
