"""Topics' expected shares, over time, metadata and links."""
