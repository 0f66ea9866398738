"""Plotly figures of a trained model."""
