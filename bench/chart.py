"""Renders the README's chart: one bar per configuration, relative to lua5.4's run time."""

from html import escape

LEFT_MARGIN, PIXELS_PER_UNIT, ROW_HEIGHT, TOP_MARGIN = 250, 400, 30, 34


def render_chart(title, bars):
    """Return SVG for `bars`, a list of (label, ratio, is_sonde)."""
    width = LEFT_MARGIN + round(PIXELS_PER_UNIT * max(ratio for _, ratio, _ in bars)) + 70
    height = TOP_MARGIN + ROW_HEIGHT * len(bars) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="14" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (label, ratio, is_sonde) in enumerate(bars):
        y, length = TOP_MARGIN + ROW_HEIGHT * row, round(PIXELS_PER_UNIT * ratio)
        color = "#1769aa" if is_sonde else "#9aa5ae"
        parts += [
            f'<text x="{LEFT_MARGIN - 10}" y="{y + 19}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT_MARGIN}" y="{y + 4}" width="{length}" height="{ROW_HEIGHT - 8}" fill="{color}"/>',
            f'<text x="{LEFT_MARGIN + length + 8}" y="{y + 19}">{ratio:.2f}x</text>',
        ]
    return "\n".join(parts + ["</svg>\n"])
