"""Running a job over many items: lock, shards, workers, resuming and the manifest."""
