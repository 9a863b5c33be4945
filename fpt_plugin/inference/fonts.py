"""Font selection, so that a class name is never drawn as placeholder glyphs."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

from ..errors import format_truncated_list

DEFAULT_FONT_PATH = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
# The characters of a confidence, and of the text that replaces a name that cannot be drawn.
REQUIRED_CHARACTERS = "class 0123456789:."


@dataclass(frozen=True)
class LabelFont:
    """A font file, and the one-line text to draw in it for each class."""

    path: str
    names: tuple[str, ...]


def _has_glyphs(font: FT2Font, text: str) -> bool:
    return all(font.get_char_index(ord(character)) for character in text)


def _iter_fonts() -> Iterator[tuple[str, FT2Font]]:
    """Yield the path and the face of the default font, then of each usable installed font."""
    yield DEFAULT_FONT_PATH, FT2Font(DEFAULT_FONT_PATH)
    # The first import of this module scans the installed fonts, and writes a cache file.
    from matplotlib import font_manager

    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):
            font = FT2Font(path)
            # A "last resort" font maps every character to a placeholder.
            is_placeholder = "lastresort" in font.family_name.casefold().replace(" ", "")
            if font.scalable and not is_placeholder and _has_glyphs(font, REQUIRED_CHARACTERS):
                yield path, font


@cache
def _select_font(classes: tuple[str, ...]) -> LabelFont:
    best_path = DEFAULT_FONT_PATH
    missing = list(classes)
    for path, font in _iter_fonts():
        font_missing = [name for name in classes if not _has_glyphs(font, name)]
        if len(font_missing) < len(missing):
            best_path = path
            missing = font_missing
        if not missing:
            break
    if missing:
        logging.getLogger(__name__).warning(
            "No installed font has the glyphs of %s, so each is drawn as its class index. "
            "Install a font for that script, such as Noto Sans CJK",
            format_truncated_list(missing),
        )
    names = (f"class {label}" if name in missing else name for label, name in enumerate(classes))
    return LabelFont(best_path, tuple(names))


def select_font(classes: Sequence[str]) -> LabelFont:
    """Return the font that can draw the most of ``classes``. Other names become ``class INDEX``."""
    return _select_font(tuple(" ".join(str(name).split()) for name in classes))
