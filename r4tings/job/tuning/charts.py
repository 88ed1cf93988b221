"""Line and dot charts as inline SVG, so that a report needs no script and no plotting library."""

import math
from collections.abc import Mapping, Sequence
from html import escape

Points = Sequence[tuple[float, float]]

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666", "#000000")
_WIDTH, _HEIGHT, _LEFT, _BOTTOM, _MARGIN = 520, 290, 66, 46, 16
_LEGEND_LINE = 20


def chart(series: Mapping[str, Points], x_label: str, y_label: str, order: Sequence[str] = ()) -> str:
    """Each series as a line, or as a dot if it has one point. A name's place in `order` is its color."""
    shown = {
        name: kept
        for name, points in series.items()
        if (kept := [point for point in points if math.isfinite(point[1])])
    }
    if not shown:
        return "<p>Nothing to plot for this data.</p>"
    xs, ys = (_ticks([point[axis] for points in shown.values() for point in points]) for axis in (0, 1))
    floor, right = _HEIGHT - _BOTTOM, _WIDTH - _MARGIN

    def across(x: float) -> float:
        return round(_LEFT + (x - xs[0]) / (xs[-1] - xs[0]) * (right - _LEFT), 1)

    def up(y: float) -> float:
        return round(floor - (y - ys[0]) / (ys[-1] - ys[0]) * (floor - _MARGIN), 1)

    marks = [
        f'<path d="M{_LEFT} {up(y)}H{right}" stroke="#ddd"/><text x="{_LEFT - 6}" y="{up(y) + 4}" '
        f'text-anchor="end">{y:g}</text>'
        for y in ys
    ]
    marks += [f'<text x="{across(x)}" y="{floor + 17}" text-anchor="middle">{x:g}</text>' for x in xs]
    marks.append(f'<text x="{(_LEFT + right) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{escape(x_label)}</text>')
    marks.append(
        f'<text transform="translate(13 {floor / 2}) rotate(-90)" text-anchor="middle">{escape(y_label)}</text>'
    )
    names = list(dict.fromkeys([*order, *shown]))
    for row, (name, points) in enumerate(shown.items()):
        color, line = _COLORS[names.index(name) % len(_COLORS)], _HEIGHT + 10 + row * _LEGEND_LINE
        marks.append(
            f'<polyline fill="none" stroke="{color}" stroke-width="2" '
            f'points="{" ".join(f"{across(x)},{up(y)}" for x, y in points)}"/>'
        )
        if len(points) < 10:
            marks += [
                f'<circle cx="{across(x)}" cy="{up(y)}" r="4" fill="{color}"><title>{escape(name)}</title></circle>'
                for x, y in points
            ]
        marks.append(
            f'<circle cx="{_LEFT}" cy="{line}" r="5" fill="{color}"/><text x="{_LEFT + 12}" '
            f'y="{line + 4}">{escape(name)}</text>'
        )
    box = f"0 0 {_WIDTH} {_HEIGHT + 6 + len(shown) * _LEGEND_LINE}"
    label = escape(f"{y_label} against {x_label}")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" role="img" aria-label="{label}" '
        f'font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>{"".join(marks)}</svg>'
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(values)
    rough = (high - low if high - low > 1e-6 else abs(high) or 1) / 5
    step = next(size for factor in (1, 2, 5, 10) if (size := factor * 10 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [round(n * step, 10) for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
