"""Folders, archives, RecordIO and WebDataset: items in, items out."""
