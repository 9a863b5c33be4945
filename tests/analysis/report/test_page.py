"""report.html, as fpt train and fpt test write it."""

import shlex
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from fpt_launcher import main
from tests.support.browser import needs_chromium, render_in_chromium
from tests.support.datasets import format_cfg_options
from tests.support.user_data import (
    get_tiny_options,
    make_image,
    make_label_map,
    run_init,
    save_image,
)

MARKUP = "</title><script>document.title='ran'</script><img src=x>{{7*7}}$\\x$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.texts = []
        self.links = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("href", "src")]

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text.strip())

    def get_row(self, name, cell_count):
        start = self.texts.index(name) + 1
        return self.texts[start : start + cell_count]


def read_page(config):
    return Page(config.with_name("report.html").read_text(encoding="utf-8"))


def test_segmentation_report_agrees_with_the_labels_and_the_evaluator(segmentor):
    config = segmentor[1]
    page = read_page(config)
    pixels = sum((make_label_map(index) == 2).sum() for index in range(3))
    assert page.get_row("bird", 2) == ["2", f"{pixels:,}"]
    ious = [float(page.get_row(name, 3)[2]) for name in ("cat", "dog", "bird")]
    assert float(page.texts[page.texts.index("mIoU") - 1]) == pytest.approx(np.mean(ious), abs=0.1)
    assert {"Training loss", "Validation metrics", "Worst images", "Typical images"} <= set(
        page.texts
    )
    assert page.links and all(link.startswith(("data:", "#")) for link in page.links)
    assert str(next(config.parent.glob("best_*"))) in " ".join(page.texts)


def test_detection_report_has_a_working_predict_command(detector, in_tmp_path):
    page = read_page(detector[1])
    assert page.get_row("bird", 2) == ["2", "2"] and 'l\'"été" $\\x$' in page.texts
    assert "Precision-recall curves" in page.texts
    command = shlex.split(next(text for text in page.texts if text.startswith("fpt predict")))
    assert main([str(detector[0] / "val") if x == "IMAGES" else x for x in command[1:]]) == 0


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """The report on 150 classes with names that are markup, and images that compress badly."""
    root = tmp_path_factory.mktemp("large")
    rng = np.random.default_rng(0)
    for split, count in dict(train=2, val=12).items():
        for index in range(count):
            name = f"{split}/<b onclick=x>{index}.png"
            labels = rng.integers(150, size=(240, 320))
            save_image(make_image(index).resize((320, 240)), root / "images" / name)
            save_image(Image.fromarray(labels.astype(np.uint8)), root / "labels" / name)
    (root / "classes.txt").write_text("\n".join(f"{MARKUP} {'x' * n}y" for n in range(150)))
    config = root / "config.py"
    assert run_init(root, "fpn_r50", output=config) == 0
    options = format_cfg_options(get_tiny_options(config))
    assert main(["train", str(config), "--work-dir", str(root / "run"), *options]) == 0
    return root / "run/report.html"


def test_names_are_escaped_and_the_file_size_is_bounded(large_report):
    page = Page(large_report.read_text(encoding="utf-8"))
    assert f"{MARKUP} y" in page.texts and not {"script", "img"} & set(page.tags)
    assert any("<b onclick=x>" in text for text in page.texts)
    assert page.tags.count("td") < 2500 and large_report.stat().st_size < 10**7


@pytest.mark.slow
@needs_chromium
def test_a_browser_renders_the_page_and_runs_no_script(large_report, tmp_path):
    flags = "window-size=1200,5000", f"screenshot={tmp_path}/screenshot.png"
    page = Page(render_in_chromium(large_report, tmp_path, *flags))
    assert page.texts[0] == "config: report" and "script" not in page.tags
    assert page.tags.count("use") == 12
    screenshot = np.asarray(Image.open(tmp_path / "screenshot.png").convert("RGB"))
    # The visualizations are the only large colored areas.
    assert (np.ptp(screenshot, axis=2) > 30).mean() > 0.05
