"""The colors of classes and instances, in drawings and in the report."""

import colorsys

Color = tuple[int, ...]


def get_color(index: int) -> Color:
    """Return the RGB color of a label or an instance. Consecutive indices have distant hues."""
    hue = (0.6 + index * 0.618) % 1
    saturation = (0.85, 0.55)[index // 8 % 2]
    value = (1, 0.7)[index // 4 % 2]
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, value))


def get_text_color(background: Color) -> Color:
    """Return black or white, whichever is more legible on ``background``."""
    red, green, blue = background
    return (0, 0, 0) if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else (255, 255, 255)
