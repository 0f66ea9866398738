"""How a passage's words follow from its topics, and inference of those topics."""
