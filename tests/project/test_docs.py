import re
import shlex
import shutil
from pathlib import Path

import pytest
from mmengine.registry import MODELS

from fpt_launcher import main
from fpt_launcher.arguments import parse_args
from fpt_plugin import FPT, LatentContext, LatentFPT, LatentGNN
from fpt_plugin.config.files import find_config
from fpt_plugin.config.load import load_config
from tests.support.datasets import format_cfg_options
from tests.support.helpers import ROOT, needs_new_exporter
from tests.support.user_data import TINY_VIT, make_image, write_coco_dataset
from tests.support.video import write_video

PAGES = [
    p for directory in ("", "docs/", "configs/*/") for p in sorted(ROOT.glob(f"{directory}*.md"))
]
EXAMPLES = [
    pytest.param(code, id=page.name, marks=needs_new_exporter if "dynamic_shapes" in code else ())
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    if page.name != "deployment.md"  # Its examples need a trained model, and have their own tests.
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_examples_work(code, in_tmp_path):
    if "onnxruntime" in code:
        pytest.importorskip("onnxruntime")
    if "transformers" in code:
        pytest.importorskip("transformers")
    if "model = dict(" not in code:
        exec(code, {})
        return
    base = "" if "_base_" in code else '_base_ = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"\n'
    Path("mine.py").write_text(base + code)
    model = MODELS.build(load_config("mine.py").model)
    has_block = any(isinstance(module, LatentGNN) for module in model.modules())
    assert has_block != isinstance(model.neck, (FPT, LatentContext, LatentFPT))


def find_commands(page):
    """Return the fpt commands in a page's shell examples."""
    blocks = re.findall(r"```bash\n(.*?)```", page.read_text().replace("\\\n", ""), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if line.startswith("fpt ")]


@pytest.mark.parametrize("page", [*filter(find_commands, PAGES)], ids=lambda page: page.name)
def test_commands_have_real_flags_and_configs(page):
    for line in find_commands(page):
        args = parse_args(shlex.split(line, comments=True)[1:])
        for name in getattr(args, "configs", None) or [getattr(args, "config", "pets.py")]:
            assert (
                name.startswith(("pets.py", "v2.py", "my_config.py", "work_dirs/"))
                or find_config(name).is_file()
            )


def test_the_documented_commands_run_from_dataset_to_figures(in_tmp_path, fixed_step_times):
    write_coco_dataset(Path("pets"))
    for line in find_commands(ROOT / "docs/custom-data.md"):
        arguments = shlex.split(line, comments=True)[1:]
        options = [] if arguments[0] == "init" else format_cfg_options(TINY_VIT)
        assert main(arguments + options) == 0
    assert Path("work_dirs/pets/report.html").is_file()
    assert len(list(Path("predictions/drawn").glob("*.jpg"))) == 3
    assert len(list(Path("work_dirs/explanations").glob("*.png"))) == 5


def test_the_documented_uses_of_a_work_directory_run(detector, in_tmp_path, fixed_step_times):
    """tests/export runs the ONNX example."""
    root, config, _ = detector
    shutil.copytree(config.parent, "work_dirs/pets")
    for name in ("holdout", "more_pets"):
        shutil.copytree(root, name)
    shutil.copytree(root / "val", "photos")
    make_image(0).save("cat.jpg")
    write_video("clip.mp4", 2)
    page = ROOT / "docs/deployment.md"
    for line in find_commands(page)[:4]:
        if not line.startswith("fpt export"):
            assert main(shlex.split(line)[1:]) == 0
    assert Path("work_dirs/predictions/drawn/clip.mp4").is_file() and Path("v2.py").is_file()
    (code,) = re.findall(r"```python\n([^`]*load_model[^`]*)```", page.read_text())
    exec(code, variables := {})
    assert Path("cat_drawn.jpg").is_file() and len(variables["detection_counts"]) == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_their_anchors_exist(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]
            assert anchor in anchors, f"{path}#{anchor}"
