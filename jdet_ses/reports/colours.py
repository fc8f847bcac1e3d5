"""One colour for each class, the same in every picture and legend."""

import colorsys

Colour = tuple[int, int, int]

TRUTH_COLOUR: Colour = (255, 255, 255)

_GOLDEN_TURN = 0.381966


def class_colour(label: int) -> Colour:
    """A bright RGB colour. Hues step by the golden angle, so any number of classes spread out."""
    saturation, value = ((1.0, 1.0), (0.55, 1.0), (1.0, 0.75))[label // 5 % 3]
    red, green, blue = colorsys.hsv_to_rgb(label * _GOLDEN_TURN % 1, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def hex_colour(colour: Colour) -> str:
    return "#" + bytes(colour).hex()
