"""Kernels on the facts about documents: their time, metadata columns and links."""
