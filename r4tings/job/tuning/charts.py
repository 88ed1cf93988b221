"""Charts as inline SVG, so that a report is one file with no scripts."""

import io
import math
from collections.abc import Mapping, Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure

Points = Sequence[tuple[float, float]]

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666", "#000000", "#882255")
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "r4tings", "text.parse_math": False, "font.size": 10}


def chart(
    series: Mapping[str, Points], x_label: str, y_label: str, order: Sequence[str] = (), log_x: bool = False
) -> str | None:
    """Each series as a line, or as a dot if it has one point; None if there is nothing to plot.

    A name's place in `order` is its color.
    """
    finite = {name: [point for point in points if math.isfinite(point[1])] for name, points in series.items()}
    shown = {name: points for name, points in finite.items() if points}
    if not shown:
        return None
    names, svg = list(dict.fromkeys([*order, *shown])), io.StringIO()
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(4.6, 3.2 + 0.22 * len(shown)), layout="constrained")
        axes = figure.subplots()
        for name, points in shown.items():
            color = _COLORS[names.index(name) % len(_COLORS)]
            axes.plot(*zip(*points, strict=True), color=color, marker="o" if len(points) < 10 else "")
        axes.set(xlabel=x_label, ylabel=y_label, xscale="log" if log_x else "linear")
        if log_x:
            axes.xaxis.set_major_formatter("{x:,.0f}")
        else:
            axes.locator_params(axis="x", nbins=6)
        axes.grid(color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(axes.lines, list(shown), loc="outside lower left", frameon=False)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]
