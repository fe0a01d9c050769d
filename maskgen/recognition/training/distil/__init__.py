"""Learning from a teacher in place of labels."""
