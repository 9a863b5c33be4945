from pathlib import Path

import numpy as np
import torch
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from PIL import Image
from pycocotools.coco import COCO

from fpt_launcher import main
from fpt_plugin.config.load import load_config
from fpt_plugin.inference.model import TrainedModel
from fpt_plugin.inference.predictor import ImagePredictor
from tests.support.datasets import format_cfg_options
from tests.support.prediction import read_json, run_predict
from tests.support.user_data import CLASSES, HEIGHT, WIDTH


def test_results_equal_those_of_fpt_test_with_the_datasets_ids(detector, in_tmp_path):
    root, config, checkpoint = detector
    assert run_predict(detector, root / "val", "--score-thr", 0) == 0
    flags = format_cfg_options({"test_evaluator.outfile_prefix": "tested"})
    assert main(["test", str(config), str(checkpoint), *flags]) == 0
    results = read_json("out/results.json")
    assert results and results == read_json("tested.segm.json")
    assert {result["category_id"] for result in results} <= {10, 20, 30}
    assert len(COCO("out/images.json").loadRes("out/results.json").anns) == len(results)
    visualization = np.asarray(Image.open("out/drawn/0.jpg"), int)
    assert visualization.shape == (HEIGHT, WIDTH, 3) and np.ptp(visualization, axis=2).max() > 30


def test_label_maps_equal_those_of_fpt_test(segmentor, in_tmp_path):
    root, config, checkpoint = segmentor
    assert run_predict(segmentor, root / "images/val") == 0
    flags = format_cfg_options({"test_evaluator.output_dir": "tested"})
    assert main(["test", str(config), str(checkpoint), *flags]) == 0
    for index in range(3):
        actual = Image.open(f"out/label_maps/{index}.png")
        assert actual.mode == "P" and np.array_equal(actual, Image.open(f"tested/{index}.png"))
    categories = read_json("out/images.json")["categories"]
    assert categories == [dict(id=label, name=name) for label, name in enumerate(CLASSES)]


def test_labels_above_255_are_written_in_16_bits(segmentor, in_tmp_path):
    root, config, checkpoint = segmentor
    trained = TrainedModel(load_config(config), checkpoint, "cpu")
    trained.metainfo = dict(classes=list(map(str, range(300))), palette=[(9, 9, 9)] * 300)
    sample = SegDataSample(metainfo=dict(ori_shape=(HEIGHT, WIDTH)))
    sample.pred_sem_seg = PixelData(data=torch.full((1, HEIGHT, WIDTH), 299))
    trained.model.test_step = lambda batch: [sample]
    ImagePredictor(trained, [root / "images/val/0.png"], Path("out"), 0.3).predict_images()
    assert np.unique(Image.open("out/label_maps/0.png")).tolist() == [299]
