"""Going on from a finished model with later documents."""
