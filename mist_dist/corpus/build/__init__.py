"""What `mist prepare` runs: counting, passages, the holdout and shards."""
