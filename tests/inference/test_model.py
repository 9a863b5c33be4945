import shutil
from pathlib import Path

import mmcv
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.mask import decode

from fpt_plugin.config.load import load_config
from fpt_plugin.inference import model, predictor
from fpt_plugin.inference.model import TrainedModel
from fpt_plugin.shipped import shipped_configs
from tests.support.helpers import ROOT
from tests.support.prediction import read_json, run_predict
from tests.support.user_data import make_image, save_image


def test_the_checkpoint_of_another_model_is_rejected(segmentor, detector, in_tmp_path, capsys):
    assert run_predict((None, segmentor[1], detector[2]), segmentor[0] / "images/val") == 1
    assert "epoch_1.pth would leave" in capsys.readouterr().err


def test_a_large_image_is_predicted_at_a_smaller_size(
    detector, segmentor, in_tmp_path, monkeypatch
):
    def predict_large_image(fixture):
        shutil.rmtree("out", ignore_errors=True)
        assert run_predict(fixture, "large.png") == 0
        if fixture is segmentor:
            return np.asarray(Image.open("out/label_maps/large.png"))
        return read_json("out/results.json")

    save_image(make_image(0).resize((640, 480)), Path("large.png"))
    expected_results = predict_large_image(detector)
    expected_labels = predict_large_image(segmentor)
    monkeypatch.setattr(model, "MAX_OUTPUT_PIXELS", 320 * 240)
    monkeypatch.setattr(predictor, "MAX_DRAWN_PIXELS", 320 * 240)
    assert (predict_large_image(segmentor) == expected_labels).mean() > 0.97
    for actual, expected in zip(predict_large_image(detector), expected_results, strict=True):
        assert actual["bbox"] == pytest.approx(expected["bbox"], abs=0.01)
        assert (decode(actual["segmentation"]) == decode(expected["segmentation"])).mean() > 0.98
    assert expected_results and Image.open("out/drawn/large.jpg").size == (320, 240)


@pytest.mark.parametrize("is_array", [False, True])
def test_mmdets_inference_functions_agree(detector, in_tmp_path, is_array):
    from mmdet.apis import DetInferencer, inference_detector, init_detector

    config, checkpoint = map(str, detector[1:])
    path = str(detector[0] / "val/0.png")
    assert run_predict(detector, path) == 0
    expected = [result["score"] for result in read_json("out/results.json")]
    image = mmcv.imread(path) if is_array else path
    sample = inference_detector(init_detector(config, checkpoint, device="cpu"), image)
    assert expected and sample.pred_instances.scores.tolist() == pytest.approx(expected)
    (actual,) = DetInferencer(config, checkpoint, "cpu", show_progress=False)(image)["predictions"]
    assert actual["scores"] == pytest.approx(expected)


@pytest.mark.parametrize("is_array", [False, True])
def test_mmsegs_inference_functions_agree(segmentor, in_tmp_path, is_array):
    from mmseg.apis import MMSegInferencer, inference_model, init_model

    config, checkpoint = map(str, segmentor[1:])
    path = str(segmentor[0] / "images/val/0.png")
    trained = TrainedModel(load_config(config), checkpoint, "cpu")
    expected = trained.predict_sample(trained.read_image(path))
    image = mmcv.imread(path) if is_array else path
    for actual in (
        inference_model(init_model(config, checkpoint, "cpu"), image),
        MMSegInferencer(config, checkpoint, device="cpu")(image, return_datasamples=True),
    ):
        torch.testing.assert_close(actual.seg_logits.data, expected.seg_logits.data)


@pytest.mark.slow
def test_every_built_in_segmentor_has_the_test_pipeline_that_mmseg_needs():
    paths = [*shipped_configs().values(), *ROOT.glob("fpt_plugin/demo/configs/seg*.py")]
    configs = [cfg for cfg in map(load_config, paths) if cfg.get("default_scope") == "mmseg"]
    assert len(configs) > 15
    for cfg in configs:
        expected = [transform.type for transform in cfg.test_dataloader.dataset.pipeline]
        assert [transform.type for transform in cfg.test_pipeline] == expected
