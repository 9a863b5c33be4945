import shutil
from pathlib import Path

import pytest

from fpt_launcher import main
from fpt_plugin.apis import generate_config, load_config
from fpt_plugin.errors import UsageError
from fpt_plugin.task import Task
from tests.support.datasets import format_cfg_options
from tests.support.formats import encode_voc, write_dataset
from tests.support.user_data import make_image, write_coco_dataset, write_label_map_dataset


def test_the_result_describes_the_files_and_nothing_is_printed(in_tmp_path, capsys):
    write_dataset(Path("pets"), encode_voc, "images/{n}.png", "xml/{n}.xml", range(10))
    result = generate_config("pets", "out/pets.py", model="faster-rcnn_r50_fpn")
    assert tuple(capsys.readouterr()) == ("", "")
    assert sorted(Path("out").absolute().iterdir()) == [
        result.config_path.absolute(),
        result.val_list,
    ]
    assert result.model.task is Task.OBJECT_DETECTION and result.dataset.label_format == "voc"
    assert result.stats.train_count + result.stats.val_count == 10
    assert load_config(result.config_path).epochs == result.recipe.epochs
    assert result.expected_minutes is None


@pytest.mark.parametrize(
    "arguments, message",
    [(dict(output="config.yaml"), r"ends in \.py"), (dict(minutes=0), "minutes must be")],
)
def test_invalid_arguments_are_rejected(in_tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        generate_config("pets", **arguments)


def test_large_photos_are_downscaled(in_tmp_path):
    def enlarge(coco, image_dir, split):
        for annotation in coco["annotations"]:
            annotation["bbox"] = [20 * x for x in annotation["bbox"]]
            annotation["area"] *= 400
        for index, image in enumerate(coco["images"]):
            image.update(width=1500, height=2000)
            make_image(index).convert("1").resize((1500, 2000)).save(image_dir / image["file_name"])

    generate_config(write_coco_dataset(Path("pets"), enlarge), model="faster-rcnn_r50_fpn")
    assert load_config("config.py").scale == (1067, 800)


@pytest.mark.parametrize("model", [None, "fpn_r50"])
@pytest.mark.parametrize("minutes", [2, 120])
def test_the_written_schedule_fills_the_budget(in_tmp_path, fixed_step_times, model, minutes):
    result = generate_config(write_label_map_dataset(Path("pets")), model=model, minutes=minutes)
    assert result.expected_minutes == pytest.approx(minutes)
    loop = load_config("config.py").train_cfg
    seconds = loop.max_iters + 0.3 * loop.max_iters / loop.val_interval
    assert 60 * minutes - 70 < seconds < 60 * minutes - 30
    assert load_config("config.py", dict(epochs=8)).train_cfg.max_iters == 8 * 3 / 4


def test_a_tiny_dataset_does_not_take_the_whole_default_budget(in_tmp_path, fixed_step_times):
    generate_config(write_label_map_dataset(Path("pets")))
    assert 300 < load_config("config.py").train_cfg.max_iters < 600


@pytest.mark.parametrize("task, metric", [("detector", "bbox_mAP"), ("segmentor", "mIoU")])
def test_the_config_evaluates_from_any_directory(request, in_tmp_path, capsys, task, metric):
    root, config, checkpoint = request.getfixturevalue(task)
    shutil.copytree(root, "moved")
    for flags in ([], ["--data-root", "moved"]):
        assert main(["test", str(config), str(checkpoint), *flags]) == 0
        output = capsys.readouterr().out
        assert metric in output
    assert str(root) not in output


def test_a_checkpoint_is_rejected_once_the_classes_are_reordered(detector, in_tmp_path, capsys):
    _, config, checkpoint = detector
    options = format_cfg_options({"test_dataloader.dataset.metainfo.classes": ["bird", "x", "cat"]})
    assert main(["test", str(config), str(checkpoint), *options]) == 1
    assert "was trained with the classes ['cat'" in capsys.readouterr().err
