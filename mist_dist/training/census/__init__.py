"""Counting the trained topics and their words over time, on sharded workers."""
