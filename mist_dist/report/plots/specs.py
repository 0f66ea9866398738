"""How every figure looks, as plotly JSON with blanks. Python and the report's script fill them.

A string "$name" is a blank. A chart is a dict of values for them, with the `kind` of figure and a
list of `series`. Each series is drawn with those of the kind's traces whose blanks it can fill.
"""

import colorsys
import re
from typing import Any

import plotly.graph_objects as go

type Chart = dict[str, Any]

INK, MUTED, RULE, GREY = "#1d2733", "#5d6b7a", "#e6eaef", "#c5ccd4"
BLUE, RED = "#2f6db3", "#c8553d"
COLOURS = [
    *("#3b75af", "#e8853a", "#4a9b5f", "#cf4f4f", "#8a68b8", "#2fa3a8", "#d9a521", "#d46fa5"),
    *("#8c6a55", "#7f9c2f", "#27496d", "#f0a884", "#86c29a", "#8f2f45", "#b4a0dc", "#7db8e0"),
    *("#a8621b", "#1f6b5c", "#5f4b8b", "#7b8794"),
]
GOLDEN_TURN = 0.381966  # of the circle of hues, between the colours that follow those
WEAK = 0.3  # scales of correlation reach at least this far, so that noise does not look like news
# Plotly reads tags, entities, TeX and templates in any text, but shows a numeric entity as it is.
MARKUP = "[<>&$%]"

_AXIS = {"gridcolor": RULE, "zerolinecolor": GREY, "automargin": True, "title": {"standoff": 8}}
THEME = {
    "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "margin": {"l": 8, "r": 16, "t": 8, "b": 8},
    "xaxis": _AXIS,
    "yaxis": _AXIS | {"ticklabelstandoff": 6},
    "hoverlabel": {"bgcolor": "white", "bordercolor": GREY, "font": {"color": INK}},
    "hovermode": "closest",
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "traceorder": "normal"},
}

_PERCENT = {"tickformat": ".3~p", "hoverformat": ".3~p", "rangemode": "tozero"}
_NAMES = {"type": "category", "autorange": "reversed", "showgrid": False, "dtick": 1}
_CURVE = {"type": "scatter", "mode": "lines", "x": "$times", "name": "$name", "meta": "$topic"}
_HOVER = {"hovertemplate": "%{fullData.name}<br>%{x}: %{y}<extra></extra>"}
_LINE = _CURVE | _HOVER | {"y": "$values", "line": {"color": "$colour", "width": 2}}
_EDGE = _CURVE | {"line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
_BANDED = [
    _EDGE | {"y": "$lower", "customdata": ["lower"]},
    _EDGE | {"y": "$upper", "customdata": ["upper"], "fill": "tonexty", "fillcolor": "$tint"},
    _LINE,
]
_OBSERVED = _CURVE | {
    "mode": "markers",
    "x": "$periods",
    "y": "$observed",
    "customdata": ["observed"],
    "marker": {"color": "$colour", "size": 4, "opacity": 0.55},
    "showlegend": False,
    "hovertemplate": "%{x}: %{y} observed<extra></extra>",
}
_VOLUME = {
    "type": "bar",
    "x": "$periods",
    "y": "$documents",
    "yaxis": "y2",
    "name": "documents",
    "marker": {"color": MUTED, "opacity": 0.2, "line": {"width": 0}},
    "hovertemplate": "%{x}: %{y:,} documents<extra></extra>",
}
_LAYER = _LINE | {
    "stackgroup": "all",
    "fillcolor": "$colour",
    "line": {"color": "white", "width": 0.5},
}
_BARS = {
    "type": "bar",
    "orientation": "h",
    "x": "$values",
    "y": "$names",
    "name": "$name",
    "marker": {"color": "$colour"},
    "hovertemplate": "%{y}: %{x}<extra></extra>",
}


def _over_time(title: str, **axis: Any) -> dict[str, Any]:
    return {"xaxis": "$time_axis", "yaxis": {"title": {"text": title}, **axis}}


def _by_name(title: str, **axis: Any) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": title}, **axis}, "yaxis": _NAMES, "bargap": 0.25}


SPECS: dict[str, dict[str, Any]] = {
    "layers": {
        "traces": [_LAYER | {"hoveron": "fills", "text": "$name", "hoverinfo": "text"}],
        "layout": _over_time("$share_title", maxallowed=1, **_PERCENT)
        | {
            "legend": {
                "orientation": "v",
                "x": 1.01,
                "y": 1,
                "yanchor": "top",
                "traceorder": "reversed",
            }
        },
    },
    "sizes": {
        "traces": [_BARS | {"customdata": "$topics"}],
        "layout": _by_name("$share_title", **_PERCENT),
    },
    "shares": {
        "traces": [*_BANDED, _OBSERVED, _VOLUME],
        "layout": _over_time("$share_title", **_PERCENT)
        | {"yaxis2": {"overlaying": "y", "range": "$volume_range", "visible": False}},
    },
    "words": {"traces": [_BARS], "layout": _by_name("Probability in the topic", **_PERCENT)},
    "changes": {"traces": [_BARS], "layout": _by_name("Change in probability", **_PERCENT)},
    "partners": {
        "traces": [_LINE],
        "layout": _over_time(
            "Correlation", hoverformat=".2f", autorangeoptions={"include": [-0.1, WEAK]}
        ),
    },
    "correlations": {
        "traces": [
            {
                "type": "heatmap",
                "z": "$values",
                "x": "$names",
                "y": "$names",
                "zmin": "$lowest",
                "zmax": "$highest",
                "colorscale": [[0, RED], [0.5, "#f7f7f7"], [1, BLUE]],
                "colorbar": {"thickness": 10, "outlinewidth": 0},
                "xgap": 1,
                "ygap": 1,
                "hoverongaps": False,
                "hovertemplate": "%{y}<br>with %{x}: %{z:.2f}<extra></extra>",
            }
        ],
        "layout": {
            "xaxis": _NAMES | {"autorange": True, "tickvals": "$names", "ticktext": "$ticks"},
            "yaxis": _NAMES,
        },
    },
    "usage": {
        "traces": [_LAYER],
        "layout": _over_time("Share of all words", **_PERCENT) | {"showlegend": True},
    },
    "trajectory": {
        "traces": _BANDED,
        "layout": _over_time("Probability in the topic", **_PERCENT) | {"showlegend": True},
    },
    "training": {
        "traces": [_LINE | {"mode": "lines+markers", "marker": {"size": 5}}],
        "layout": {
            "xaxis": {"title": {"text": "Epoch"}, "hoverformat": ".2f"},
            "yaxis": {"title": {"text": "$metric"}, "hoverformat": ".5~r"},
        },
    },
    "effects": {
        "traces": [
            _BARS
            | {
                "type": "scatter",
                "mode": "markers",
                "marker": {"color": "$colour", "size": 8},
                "error_x": {
                    "array": "$above",
                    "arrayminus": "$below",
                    "color": "$colour",
                    "width": 0,
                },
            }
        ],
        "layout": _by_name("Share of the text", range="$share_range", **_PERCENT),
    },
}


def colours(rank: int) -> Chart:
    """For the topic of that rank by size: a colour for lines, and a tint of it for bands."""
    hue, lightness = rank * GOLDEN_TURN % 1, 0.3 + 0.35 * (rank * 2**0.5 % 1)
    made = bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue, lightness, 0.6))
    colour = COLOURS[rank] if rank < len(COLOURS) else f"#{made.hex()}"
    red, green, blue = bytes.fromhex(colour[1:])
    return {"colour": colour, "tint": f"rgba({red},{green},{blue},0.2)"}


def figure(chart: Chart, title: str) -> go.Figure:
    spec, traces = SPECS[chart["kind"]], []
    for series in chart["series"]:
        for trace in spec["traces"]:
            try:
                traces.append(_fill(trace, chart | series))
            except KeyError:
                continue
    layout = _fill(spec["layout"], chart) | {"template": {"layout": THEME}, "margin": {"t": 90}}
    return go.Figure(traces, layout | {"title": {"text": _inert(title), "x": 0.01, "y": 0.97}})


def _fill(spec: Any, values: Chart) -> Any:
    if isinstance(spec, dict):
        return {key: _fill(part, values) for key, part in spec.items()}
    return _inert(values[spec[1:]]) if isinstance(spec, str) and spec.startswith("$") else spec


def _inert(value: Any) -> Any:
    if isinstance(value, list):
        return [_inert(item) for item in value]
    if isinstance(value, str):
        return re.sub(MARKUP, lambda match: f"&#{ord(match[0])};", value)
    return value
