"""The plot of cost against farm size."""

import math

from tests.support.programs import PROJECT_DIR

PATH = PROJECT_DIR / "build/cost-by-farm-size.svg"

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 520, 50, 230


def draw(costs_s):
    """The target, twice the first cost, is the dashed line."""
    sizes, limit_s = list(costs_s), 2 * next(iter(costs_s.values()))
    top_s = 1.1 * max(limit_s, *costs_s.values())

    def x_of(size):
        share = math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0])
        return round(_LEFT + 40 + share * (_RIGHT - _LEFT - 80))

    def y_of(cost_s):
        return round(_BOTTOM - cost_s / top_s * (_BOTTOM - _TOP))

    points = " ".join(f"{x_of(size)},{y_of(cost_s)}" for size, cost_s in costs_s.items())
    parts = [
        '<rect width="560" height="290" fill="#fff"/>',
        '<text x="280" y="28" font-weight="bold">Server time for each assignment</text>',
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="#555"/>',
        f'<text x="{_LEFT - 14}" y="{_BOTTOM + 4}">0</text>',
        f'<path d="M{_LEFT} {y_of(limit_s)}H{_RIGHT}" stroke="#bd2c25" stroke-dasharray="5"/>',
        f'<text x="{_LEFT + 90}" y="{y_of(limit_s) - 6}" fill="#bd2c25">'
        f"limit: {1e6 * limit_s:.0f} µs</text>",
        f'<polyline points="{points}" fill="none" stroke="#2458c9" stroke-width="2"/>',
        f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_BOTTOM + 44}">workers</text>',
    ]
    for size, cost_s in costs_s.items():
        x, y = x_of(size), y_of(cost_s)
        parts += [
            f'<circle cx="{x}" cy="{y}" r="4" fill="#2458c9"/>',
            f'<text x="{x}" y="{y + 22}">{1e6 * cost_s:.0f} µs</text>',
            f'<text x="{x}" y="{_BOTTOM + 20}">{size:,}</text>',
        ]
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="560" height="290" {style}>'
    PATH.parent.mkdir(exist_ok=True)
    PATH.write_text("\n".join([opening, *parts, "</svg>", ""]), encoding="utf-8")
