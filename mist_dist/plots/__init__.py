"""Plotly figures of a trained model."""

from mist_dist.plots.figures import Plots

__all__ = ["Plots"]
