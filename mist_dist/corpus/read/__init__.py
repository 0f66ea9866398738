"""Formats: from a file, or from memory, to columns."""
