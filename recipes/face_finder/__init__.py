"""Train the face finder."""
