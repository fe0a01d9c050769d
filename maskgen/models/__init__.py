"""Recognition models behind one interface."""
