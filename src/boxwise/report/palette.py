"""The report's colours. Figures use the light ones, and the page swaps them in dark mode."""

from typing import NamedTuple


class Colour(NamedTuple):
    light: str
    dark: str


# By the name of the CSS variable. The page finds a dark colour by its light one, so those must all differ.
PALETTE = {
    "paper": Colour("#ffffff", "#1a202b"),
    "wash": Colour("#f5f6f9", "#11151c"),
    "tint": Colour("#edf2fd", "#1c2947"),
    "cream": Colour("#fdf8f0", "#252528"),
    "mint": Colour("#ddefec", "#1b3d3e"),
    "line": Colour("#e5e8ee", "#2d3544"),
    "edge": Colour("#cfd5df", "#434e61"),
    "ink": Colour("#18212f", "#e7ebf2"),
    "muted": Colour("#5d6879", "#a4afc0"),
    "grey": Colour("#97a1b1", "#788498"),
    "pale": Colour("#c6d4f4", "#344a7a"),
    "sky": Colour("#7fa4ee", "#5177c4"),
    "blue": Colour("#2458d3", "#82abff"),
    "teal": Colour("#087a6c", "#43c9b6"),
    "amber": Colour("#c9780a", "#eda94a"),
    "red": Colour("#c8323d", "#ff858c"),
    "violet": Colour("#8a5fc0", "#b997e8"),
}

PAPER, TINT, CREAM, MINT = (PALETTE[name].light for name in ("paper", "tint", "cream", "mint"))
LINE, EDGE, INK, MUTED, GREY = (PALETTE[name].light for name in ("line", "edge", "ink", "muted", "grey"))
PALE, SKY, BLUE = (PALETTE[name].light for name in ("pale", "sky", "blue"))
TEAL, AMBER, RED = (PALETTE[name].light for name in ("teal", "amber", "red"))

# For each kind of trial
_NAMES = {
    "complete": "blue",
    "infeasible": "amber",
    "low fidelity": "sky",
    "out of range": "sky",
    "incomplete": "sky",
    "paused": "grey",
    "pending": "teal",
    "failed": "red",
    "lost": "violet",
}
COLOURS = {kind: PALETTE[name].light for kind, name in _NAMES.items()}
CSS_COLOURS = {kind: f"var(--{name})" for kind, name in _NAMES.items()}
