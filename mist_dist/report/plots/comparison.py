"""The plot of a sweep."""

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mist_dist.report.plots.specs import BLUE, MUTED, THEME

PANELS = {
    "perplexity": "Held-out perplexity (lower is better)",
    "npmi": "Coherence, NPMI (higher is better)",
    "diversity": "Diversity (higher is better)",
}


def comparison(table: pd.DataFrame, best: int, rule: str) -> go.Figure:
    """Each score by number of topics, with the recommended number marked."""
    figure = make_subplots(cols=len(PANELS), subplot_titles=list(PANELS.values()))
    counts = table["topics"].tolist()
    for column, score in enumerate(PANELS, 1):
        line = go.Scatter(x=counts, y=table[score].tolist(), name=score, mode="lines+markers")
        figure.add_trace(line.update(line_color=BLUE, marker_size=8), 1, column)
    figure.add_vline(best, line={"color": MUTED, "dash": "dot", "width": 1})
    figure.update_xaxes(title="Topics", tickvals=counts).update_annotations(font_size=13)
    title = {"text": f"Recommended: {best} topics", "subtitle": {"text": f"Rule: {rule}"}}
    figure.update_layout(title=title | {"x": 0.01}, showlegend=False, height=460, margin_t=130)
    figure.layout.template = {"layout": THEME}
    return figure
