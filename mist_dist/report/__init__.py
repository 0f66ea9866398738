"""One HTML page about a trained model, which works offline."""

from mist_dist.report.page import render

__all__ = ["render"]
