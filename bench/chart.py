"""Draws the README's chart: chart.py < ROWS > SVG, where ROWS is what `scripts/bench --json` prints."""

import json
import sys
from html import escape
from typing import Any

Row = dict[str, Any]

# Each panel's title, and the rows in it by benchmark and baseline.
PANELS = {
    "The next command, as shell text": [("mastra", "Mastra unconfined"),
                                        ("mastra", "Mastra with bubblewrap")],
    "The next command": [("exec", "posix_spawn and wait"), ("docker", "docker exec")],
    "The first result from a new sandbox": [("start", "bare bubblewrap"), ("docker", "docker run")],
}
WIDTH, LABELS, FIGURES, LINE = 720, 200, 110, 24


def bars_of(rows: list[Row], wanted: list[tuple[str, str]]) -> list[tuple[str, float]]:
    """Hutch's median from the first row, and each baseline's, in milliseconds."""
    found = {(row["benchmark"], row["baseline"]["name"]): row for row in rows if "baseline" in row}
    if missing := [key for key in wanted if key not in found]:
        sys.exit(f"The chart needs these rows: {missing}")
    bars = [("Hutch", found[wanted[0]]["hutch"]["median_ms"])]
    bars += [(name, found[benchmark, name]["baseline"]["median_ms"]) for benchmark, name in wanted]
    return sorted(bars, key=lambda bar: bar[1])


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{style}>{escape(words)}</text>'


def chart(rows: list[Row]) -> str:
    shapes, y = [], 0
    for title, wanted in PANELS.items():
        y += LINE + 12
        shapes.append(text(16, y, title, ' font-weight="bold"'))
        bars = bars_of(rows, wanted)
        for name, time in bars:
            y += LINE
            length = max(2, (WIDTH - LABELS - FIGURES) * time / bars[-1][1])
            colour = "#d9730d" if name == "Hutch" else "#9aa4ae"
            shapes += [
                text(LABELS - 8, y, name, ' text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y - 14}" width="{length:.0f}" height="18" fill="{colour}"/>',
                text(LABELS + length + 8, y, f"{time:.3g} ms"),
            ]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"'
        ' font-family="sans-serif" font-size="14" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>"])


if __name__ == "__main__":
    print(chart([json.loads(line) for line in sys.stdin]))
