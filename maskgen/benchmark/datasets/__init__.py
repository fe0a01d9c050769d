"""Open a benchmark: its images, their stored points, and their alignment."""
