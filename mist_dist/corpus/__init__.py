"""From files to a vocabulary, shuffled shards and batches."""
