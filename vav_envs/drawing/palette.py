"""Colours that stay apart for colour-blind readers: Okabe and Ito's, and Paul Tol's light ones."""

Colour = tuple[int, int, int]

PAPER: Colour = (255, 255, 255)
PANEL: Colour = (244, 243, 239)
RULE: Colour = (205, 207, 212)
MUTED: Colour = (98, 104, 116)
INK: Colour = (30, 35, 46)

BLUE: Colour = (0, 114, 178)
ORANGE: Colour = (230, 159, 0)
GREEN: Colour = (0, 140, 102)
PURPLE: Colour = (170, 68, 153)
SKY: Colour = (86, 180, 233)
VERMILION: Colour = (204, 68, 0)

RIGHT = GREEN
"""Always with a tick in a disc: see ``Canvas.mark``."""
WRONG = VERMILION
"""Always with a cross in a square."""
FIRST = BLUE
"""The first side of a preference."""
SECOND = PURPLE
SIDES = (FIRST, SECOND, ORANGE, INK, SKY, GREEN)
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)

FILLS: tuple[Colour, ...] = (
    (238, 221, 136),
    (153, 221, 255),
    (255, 170, 187),
    (68, 187, 153),
    (221, 221, 221),
    (238, 136, 102),
    (119, 170, 221),
    (187, 204, 51),
    (170, 170, 0),
)
"""Backgrounds on which ``INK`` can be read."""


def mix(colour: Colour, other: Colour, share: float) -> Colour:
    """``colour`` moved this share of the way to ``other``."""
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(colour, other, strict=True))
    return red, green, blue
