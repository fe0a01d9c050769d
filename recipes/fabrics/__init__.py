"""What makes the flat fabrics of the natural look: cuts, folds and prints."""
