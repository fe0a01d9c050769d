"""The natural look: a lit fabric shell on the head, with its straps and shadow."""
