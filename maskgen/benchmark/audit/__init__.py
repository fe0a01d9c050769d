"""What a paper reports beyond accuracy: error rates at fixed thresholds, by group, and 1:N."""
