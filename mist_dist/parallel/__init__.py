"""The parameter group: workers that each own a share of the word table."""
