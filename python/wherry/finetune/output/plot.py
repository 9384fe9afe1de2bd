"""Loss against step, as SVG. A plotting library would take more memory than a small budget has."""

from __future__ import annotations

import math

Points = list[tuple[int, float]]

_WIDTH, _HEIGHT = 720, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 700, 40, 350
_COLOURS = ("#1f6fb5", "#d1600f")
_MARKED = 40


def _ticks(low: float, high: float, finest: float) -> list[float]:
    """About six round numbers that span the range."""
    rough = max((high - low) / 6, finest)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
    first = math.floor(low / step)
    return [index * step for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def draw(training: Points, held_out: Points) -> str:
    curves = {"training": training, "held out": held_out}
    every = [point for points in curves.values() for point in points] or [(0, 0.0)]
    steps = _ticks(0, max(step for step, _ in every), 1)
    highest = max(loss for _, loss in every)
    losses = _ticks(min(loss for _, loss in every), highest, max(highest, 1) / 1000)

    def x(step: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * step / steps[-1]

    def y(loss: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (loss - losses[0]) / (losses[-1] - losses[0])

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<title>Loss by step</title><rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT - 8, _TOP - 18, "loss", "end"),
        _text((_LEFT + _RIGHT) / 2, _BOTTOM + 40, "step"),
    ]
    for loss in losses:
        parts.append(f'<path d="M{_LEFT} {y(loss):.1f}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y(loss) + 4, f"{loss:g}", "end"))
    parts += [_text(x(step), _BOTTOM + 20, f"{step:,.0f}") for step in steps]
    for index, (name, points) in enumerate(curves.items()):
        colour = _COLOURS[index]
        line = " ".join(f"{x(step):.1f},{y(loss):.1f}" for step, loss in points)
        # A line between a first and a last point would show a trend that nobody measured.
        if len(points) > 2:
            style = 'stroke-dasharray="2 4"' if points is held_out else 'stroke-width="1.5"'
            parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" {style}/>')
        if len(points) <= _MARKED:
            parts += [
                f'<circle cx="{x(step):.1f}" cy="{y(loss):.1f}" r="3" fill="{colour}"/>'
                for step, loss in points
            ]
        if points:
            parts.append(_text(_RIGHT - 80 * (1 - index), _TOP - 18, name, "end", colour))
    return "\n".join([*parts, "</svg>\n"])
