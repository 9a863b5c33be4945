"""Released checkpoints and configs. A change that fails these needs a migration, not new files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import Config
from mmengine.registry import DATASETS, init_default_scope
from mmengine.utils import digit_version
from pycocotools import mask

from fpt_launcher import main
from fpt_plugin.apis import load_model
from fpt_plugin.checkpoint.validate import check_compatible
from fpt_plugin.config.load import load_config
from fpt_plugin.errors import UsageError
from fpt_plugin.inference.model import TrainedModel
from tests.stored.store import CONFIG_PATH, STORED_DIR, build_module, predict_detections
from tests.stored.store_generated import RUNS, predict_outputs, write_unsplit_dataset
from tests.support.datasets import format_cfg_options, write_coco
from tests.support.helpers import load_trusted_checkpoint
from tests.support.modules import PyramidModule
from tests.support.user_data import write_coco_dataset, write_label_map_dataset


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED_DIR.glob("[A-Z]*.pth")))
def test_a_module_loads_its_state_dict_and_reproduces_its_outputs(name):
    stored, model = load_trusted_checkpoint(STORED_DIR / f"{name}.pth"), build_module(name).eval()
    model.module.load_state_dict(stored["state_dict"], strict=True)
    torch.testing.assert_close(model(*stored["inputs"]), stored["outputs"], atol=1e-4, rtol=1e-4)


def test_a_neck_from_before_grounding_keeps_its_outputs_when_saved_again():
    stored = load_trusted_checkpoint(STORED_DIR / "LatentFPT.pth")
    first, second = (PyramidModule("LatentFPT-grounded") for _ in range(2))
    first.module.load_state_dict(stored["state_dict"])
    second.load_state_dict(first.state_dict())
    actual = second.eval()(*stored["inputs"])
    torch.testing.assert_close(actual, stored["outputs"], atol=1e-4, rtol=1e-4)


def test_a_checkpoint_that_lacks_a_grounding_parameter_is_rejected():
    model = torch.nn.ModuleDict(dict(neck=PyramidModule("LatentFPT-grounded").module))
    weights = {k: x for k, x in model.state_dict().items() if k != "neck.grounding.0.sharpness"}
    with pytest.raises(UsageError, match="sharpness"):
        check_compatible(weights, "incomplete.pth", model, Config())


def assert_same_detections(actual, expected_path):
    expected = json.loads(expected_path.read_text())
    assert len(actual) == len(expected) >= 3
    for candidate, baseline in zip(actual, expected, strict=True):
        assert candidate["category_id"] == baseline["category_id"]
        assert candidate["score"] == pytest.approx(baseline["score"], abs=1e-4)
        assert candidate["bbox"] == pytest.approx(baseline["bbox"], abs=0.01)
        actual_rle, expected_rle = candidate["segmentation"], baseline["segmentation"]
        # The IoU of two empty masks is 0.
        assert actual_rle == expected_rle or mask.iou([actual_rle], [expected_rle], [0]) > 0.98


@pytest.mark.parametrize("environment", ["default", "classic", "forks"])
def test_a_run_from_each_environment_predicts_the_same_and_resumes(in_tmp_path, environment):
    write_coco(in_tmp_path / "data/coco")
    checkpoint = STORED_DIR / f"run-{environment}.pth"
    assert_same_detections(predict_detections(checkpoint), checkpoint.with_suffix(".json"))
    options = ["--work-dir", "run", "--cfg-options", "train_cfg.max_iters=2"]
    assert main(["train", str(CONFIG_PATH), "--resume", str(checkpoint), *options]) == 0
    assert load_trusted_checkpoint("run/iter_2.pth")["param_schedulers"][0]["last_step"] == 2


@pytest.mark.parametrize("config", ["pets.py", "run/pets.py"], ids=["generated", "saved"])
@pytest.mark.parametrize(
    "task, overrides",
    [("detector", {}), ("detector", {"model.neck.window": 5}), ("segmentor", {})],
    ids=["detector", "detector with grounding added to its config", "segmentor"],
)
def test_a_config_from_fpt_init_predicts_the_same_and_resumes(in_tmp_path, task, overrides, config):
    """`generated` has each config, the work directory of its run, and that run's --cfg-options."""
    shutil.copytree(STORED_DIR / "generated" / task, ".", dirs_exist_ok=True)
    options = json.loads(Path("options.json").read_text()) if config == "pets.py" else {}
    options |= overrides
    (write_coco_dataset if task == "detector" else write_label_map_dataset)(Path("data"))
    if task == "detector":
        command = ["predict", config, "run/epoch_1.pth", "data/val/0.png", "--out-dir", "output"]
        assert main(command + format_cfg_options(options | {"randomness.seed": 0})) == 0
        actual = json.loads(Path("output/results.json").read_text())
        assert_same_detections(actual, Path("results.json"))
    else:
        trained = TrainedModel(load_config(config, options), "run/epoch_1.pth", "cpu")
        (actual,) = trained.model.test_step(
            trained.preprocess(trained.read_image(Path("data/images/val/0.png")))
        )
        assert actual.seg_logits.data[:, ::8, ::8] == pytest.approx(np.load("logits.npy"), abs=1e-5)
    arguments = ["--data-root", "data", *format_cfg_options(options | {"train_cfg.max_epochs": 2})]
    assert main(["train", config, "--resume", "--work-dir", "run", *arguments]) == 0
    first, second = (load_trusted_checkpoint(f"run/epoch_{epoch}.pth")["meta"] for epoch in (1, 2))
    assert second["iter"] == 2 * first["iter"] and second["seed"] == first["seed"]


def restore_modification_times(work_dir):
    """Git does not store modification times, which the manifest `.written.json` records."""
    for name, (_, mtime_ns) in json.loads((work_dir / ".written.json").read_text()).items():
        if (work_dir / name).exists():
            os.utime(work_dir / name, ns=(mtime_ns, mtime_ns))


@pytest.mark.parametrize(
    "path", sorted(STORED_DIR.glob("generated/*/run")), ids=lambda path: path.parent.name
)
def test_a_work_directory_is_a_model_without_its_dataset(in_tmp_path, path):
    shutil.copytree(path, "copy", copy_function=shutil.copyfile)
    model = load_model("copy")
    (expected,) = list(path.glob("best_*.pth")) or path.glob("epoch_*.pth")
    assert model.checkpoint == str(in_tmp_path / "copy" / expected.name)
    result = model.predict(np.zeros((40, 50, 3), np.uint8), score_threshold=0)
    assert (result.boxes is None) == ("segmentor" in path.parent.name)
    assert result.draw().size == (50, 40)


@pytest.mark.parametrize(
    "config, checkpoint",
    [("pets.py", "best"), ("run/pets.py", "latest")],
    ids=["generated", "saved"],
)
@pytest.mark.parametrize("name", RUNS)
def test_a_vit_config_predicts_the_same_and_resumes(
    in_tmp_path, monkeypatch, name, config, checkpoint
):
    # AutoAmpOptimWrapper then trains in float32 on every CPU.
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False, raising=False)
    shutil.copytree(STORED_DIR / "generated" / name, ".", dirs_exist_ok=True)
    restore_modification_times(Path("run"))
    RUNS[name].write_dataset(Path("data"))
    options = json.loads(Path("options.json").read_text()) if config == "pets.py" else {}

    actual = predict_outputs(RUNS[name].image_path, config, checkpoint, options)
    if isinstance(actual, np.ndarray):
        np.testing.assert_allclose(actual, np.load(f"logits-{checkpoint}.npy"), atol=1e-4)
    else:
        assert_same_detections(actual, Path(f"results-{checkpoint}.json"))

    options["train_cfg.max_iters"] = 3
    if digit_version(torch.__version__) < digit_version("2.4"):
        options["optim_wrapper.optimizer.fused"] = False
    assert (
        main(["train", config, "--resume", "--work-dir", "run", *format_cfg_options(options)]) == 0
    )
    resumed = load_trusted_checkpoint("run/iter_3.pth")
    assert resumed["meta"]["iter"] == 3
    assert max(int(state["step"]) for state in resumed["optimizer"]["state"].values()) == 3
    # A run that restarted from iteration 0 would also have validated at iterations 1 and 2.
    (scalars_path,) = Path("run").glob("*/vis_data/scalars.json")
    assert {json.loads(line)["step"] for line in scalars_path.read_text().splitlines()} == {3}
    # The saved config is overwritten if the manifest lists it, unless it is the input config.
    expected_names = {"pets.py"} if config == "pets.py" else {"pets.py", "pets_train.py"}
    assert {path.name for path in Path("run").glob("*.py")} == expected_names


@pytest.mark.parametrize("is_absolute", [False, True], ids=["relative", "absolute"])
@pytest.mark.parametrize("image_count", [20, 23], ids=["original images", "added images"])
def test_a_stored_val_list_selects_the_same_images(in_tmp_path, image_count, is_absolute):
    shutil.copytree(STORED_DIR / "generated/automatic-val-split", ".", dirs_exist_ok=True)
    write_unsplit_dataset(Path("data"), image_count)
    config = Path("pets.py")
    if is_absolute:  # As `fpt init` writes `val_list`.
        config.write_text(config.read_text().replace("../..", in_tmp_path.as_posix()))
    cfg = Config.fromfile(config)
    init_default_scope(cfg.default_scope)
    val_indices = [10, 15]
    train_indices = [index for index in range(image_count) if index not in val_indices]
    for split, indices in dict(train=train_indices, val=val_indices, test=val_indices).items():
        dataset = DATASETS.build(cfg[f"{split}_dataloader"].dataset)
        actual = [Path(dataset.get_data_info(i)["img_path"]).name for i in range(len(dataset))]
        assert sorted(actual) == sorted(f"{index}.png" for index in indices)
