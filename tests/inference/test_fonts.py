from pathlib import Path

import matplotlib
import pytest
from matplotlib import font_manager

from fpt_plugin.inference import fonts

FONT_DIR = Path(matplotlib.get_data_path(), "fonts/ttf")


@pytest.fixture(autouse=True)
def system_fonts(monkeypatch):
    """Of the CJK characters, STIXGeneral has only the hiragana "no"."""
    paths = [*FONT_DIR.glob("LastResort*"), FONT_DIR / "STIXGeneral.ttf"]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, paths)))
    fonts._select_font.cache_clear()
    yield
    fonts._select_font.cache_clear()


def test_the_default_font_is_kept_if_it_has_the_glyphs(caplog):
    assert fonts.select_font(["été", "кот\n1"]) == fonts.LabelFont(
        str(FONT_DIR / "DejaVuSans.ttf"), ("été", "кот 1")
    )
    assert not caplog.text


def test_an_installed_font_that_has_the_glyphs_is_used():
    font = fonts.select_font(["cat", "の"])
    assert font.names == ("cat", "の")
    assert Path(font.path).name == "STIXGeneral.ttf"


def test_a_name_that_no_font_has_becomes_its_class_index(caplog):
    assert fonts.select_font(["猫", "cat", "狗"]).names == ("class 0", "cat", "class 2")
    assert "No installed font has the glyphs of '猫', '狗'" in caplog.text
