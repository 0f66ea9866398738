"""Topics of a dated text collection and how they change."""
