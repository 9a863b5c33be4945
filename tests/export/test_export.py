"""fpt export and fpt test FILE.onnx, on one tiny Mask R-CNN and one tiny segmentor."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mmengine.registry import MODELS
from torch import nn

from fpt_launcher import main
from fpt_plugin.apis import evaluate, export_model, load_config, load_model
from fpt_plugin.errors import UsageError
from tests.support.export import (
    CLASS_NAMES,
    READ_IMAGE,
    assert_file_evaluates_like_checkpoint,
    get_tiled_options,
    needs_exporter,
    replace,
    write_base_config,
    write_tiny_model,
)
from tests.support.helpers import ROOT
from tests.support.user_data import make_image

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = needs_exporter
SIZES = st.tuples(st.integers(8, 150), st.integers(8, 150))
# A head on the backbone's first level is the quickest segmentor to export.
FCN = {
    "model.neck": None,
    "model.decode_head": replace(
        type="FCNHead",
        in_channels=4,
        channels=4,
        in_index=0,
        num_convs=0,
        concat_input=False,
        num_classes=3,
    ),
}


@MODELS.register_module(force=True)
class DefectiveNeck(nn.Module):
    def __init__(self, defect):
        super().__init__()
        self.defect = defect

    def forward(self, features):
        x = features[0]
        if self.defect == "size branch":
            return (x if x.shape[2] > 50 else -x,)
        if self.defect == "value branch":
            return (x if x.sum() > 0 else -x,)
        if self.defect == "constant size":
            return (x.reshape(*map(int, x.shape)),)
        return (x.lgamma(),)


@pytest.fixture(scope="module")
def segmentor_config(tmp_path_factory):
    return write_base_config(tmp_path_factory.mktemp("segmentor"), "fpn_r50")


@pytest.fixture(scope="module")
def detector_config(tmp_path_factory):
    return write_base_config(tmp_path_factory.mktemp("detector"), "mask-rcnn_r50_fpn")


@pytest.fixture(scope="module")
def segmentor(segmentor_config):
    tiny = write_tiny_model(segmentor_config.parent, segmentor_config)
    tiny.export()
    return tiny


@pytest.fixture(scope="module")
def detector(detector_config):
    # With a small finest_scale, the boxes of a small image come from several pyramid levels.
    options = {f"model.roi_head.{x}_roi_extractor.finest_scale": 8 for x in ("bbox", "mask")}
    tiny = write_tiny_model(detector_config.parent, detector_config, options)
    tiny.export()
    return tiny


def create_image(size):
    return np.asarray(make_image(0).resize((8, 8)).resize(size[::-1])) * np.uint8([1, 2, 3])


def test_the_label_map_matches_torch_at_any_size(segmentor):
    session = onnxruntime.InferenceSession(segmentor.onnx_path)
    model = load_model(segmentor.config, segmentor.checkpoint, device="cpu")

    @settings(max_examples=15)
    @given(SIZES)
    @example((1, 1))
    @example((700, 900))  # More than one chunk of logits.
    def check_size(size):
        image = create_image(size)
        (label_map,) = session.run(["label_map"], dict(image=image))
        assert label_map.shape == size and label_map.dtype == np.uint8
        assert (label_map == model.predict(image).label_map).mean() > 0.98

    check_size()


def verify_detector(detector, images):
    """Run the verification of fpt export, which feeds both models the same resized pixels.

    One gray level's difference in resizing changes the detections of random weights.
    """
    from fpt_plugin.export.detector import DetectorNetwork
    from fpt_plugin.export.verification import verify_graph

    trained = load_model(detector.config, detector.checkpoint, device="cpu")
    verify_graph(onnx.load(detector.onnx_path), trained, DetectorNetwork(trained.model), images)


@settings(max_examples=2)
@given(st.lists(SIZES, min_size=8, max_size=8, unique=True))
@example(sizes=[(1, 1), (1, 60), (200, 4)])
def test_the_detections_match_torch_at_any_size(detector, sizes):
    verify_detector(detector, map(create_image, sizes))


@pytest.mark.parametrize(
    ("field", "message"),
    [("bboxes", "detections differ"), ("labels", "detections differ"), ("masks", "masks differs")],
)
def test_verification_rejects_other_detections(detector, monkeypatch, field, message):
    from mmdet.models import MaskRCNN

    predict = MaskRCNN.predict

    def predict_otherwise(*args):
        (sample,) = predict(*args)
        value = sample.pred_instances.get(field)
        sample.pred_instances.set_data({field: value.roll(2, 2) if field == "masks" else value + 1})
        return [sample]

    monkeypatch.setattr(MaskRCNN, "predict", predict_otherwise)
    with pytest.raises(UsageError, match=message):
        verify_detector(detector, [create_image((48, 64))])


def test_an_image_without_detections_gives_empty_outputs(detector):
    model = onnx.load(detector.onnx_path)
    (threshold,) = (x for x in model.graph.initializer if x.name == "score_threshold")
    assert onnx.numpy_helper.to_array(threshold) == pytest.approx(0.05)
    threshold.CopyFrom(onnx.numpy_helper.from_array(np.float32(1), threshold.name))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(None, dict(image=create_image((30, 20))))
    assert [x.shape for x in outputs] == [(0, 4), (0,), (0,), (0, 30, 20)]


@pytest.mark.parametrize("name", ["segmentor", "detector"])
def test_the_file_is_standard_onnx_with_class_names_and_no_local_path(request, name):
    path = request.getfixturevalue(name).onnx_path
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    assert [x.domain for x in model.opset_import] == [""] and not model.functions
    assert [x.name for x in model.graph.input] == ["image"]
    assert json.loads({x.key: x.value for x in model.metadata_props}["class_names"]) == CLASS_NAMES
    assert b".py" not in path.read_bytes()


def test_the_documented_example_runs_without_torch(detector, in_tmp_path):
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    (code,) = re.findall(r"```python\n([^`]*InferenceSession\(\"pets\.onnx\"[^`]*)```", pages)
    Path("pets.onnx").symlink_to(detector.onnx_path)
    make_image(0).save("cat.jpg")
    program = f"import sys; sys.modules['torch'] = None\n{code}"
    output = subprocess.check_output(
        [sys.executable, "-X", "utf8", "-c", program], encoding="utf-8"
    )
    lines = output.splitlines()
    assert lines and all(line.startswith(tuple(CLASS_NAMES)) for line in lines)


@pytest.mark.parametrize("name", ["segmentor", "detector"])
def test_the_file_evaluates_like_its_checkpoint(request, name):
    result = assert_file_evaluates_like_checkpoint(request.getfixturevalue(name))
    (command,) = re.findall("fpt predict .*", result.report_path.read_text(encoding="utf-8"))
    assert ".onnx" not in command


def test_the_file_evaluates_on_another_directory(segmentor):
    assert_file_evaluates_like_checkpoint(segmentor, data=segmentor.config.with_name("data"))


def test_evaluation_rejects_a_file_that_does_not_suit_the_config(segmentor, detector, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    model = onnx.load(segmentor.onnx_path)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "foreign.onnx")
    onnx.helper.set_model_props(model, dict(task="semantic segmentation", class_names='["a"]'))
    onnx.save(model, tmp_path / "other.onnx")
    for path, kwargs, message in [
        (tmp_path / "missing.onnx", {}, "missing.onnx does not exist"),
        (tmp_path / "text.onnx", {}, "could not load .*text.onnx"),
        (tmp_path / "foreign.onnx", {}, "lacks the metadata"),
        (tmp_path / "other.onnx", {}, "has the classes 'a', and the test dataset"),
        (detector.onnx_path, {}, "for instance segmentation, and .* semantic segmentation"),
        (segmentor.onnx_path, dict(tta=True), "--tta and --no-context need a checkpoint"),
    ]:
        with pytest.raises(UsageError, match=message):
            evaluate(segmentor.config, path, **kwargs)


def test_a_tiled_model_exports_its_tile_network_and_says_so(
    segmentor, segmentor_config, tmp_path, capsys
):
    tiny = write_tiny_model(tmp_path, segmentor_config, FCN | get_tiled_options("TiledSegmentor"))
    arguments = ["export", str(tiny.config), str(tiny.checkpoint), "-o", str(tiny.onnx_path)]
    tiny.onnx_path.write_text("the user's")
    assert main(arguments) == 1 and "--force" in capsys.readouterr().err
    assert tiny.onnx_path.read_text() == "the user's"
    assert main([*arguments, "--force"]) == 0
    assert re.search("its tile network.* 40x40 pixels", capsys.readouterr().out)
    assert_file_evaluates_like_checkpoint(tiny)
    with pytest.raises(UsageError, match=r"is a tile network, and the model of .* is not tiled"):
        evaluate(segmentor.config, tiny.onnx_path)


@pytest.mark.parametrize(
    ("defect", "message"),
    [
        (
            "size branch",
            r"nothing was written: output 0 of model.neck \(DefectiveNeck\) has a relat",
        ),
        ("value branch", r"cannot export model.neck \(DefectiveNeck\): .*data-dependent"),
        ("constant size", r"model.neck \(DefectiveNeck\) fails in onnxruntime"),
        ("no operator", r"cannot export model.neck \(DefectiveNeck\): .*lgamma"),
    ],
)
def test_a_defective_part_is_named_and_nothing_is_written(
    segmentor_config, tmp_path, capfd, defect, message
):
    neck = replace(type="DefectiveNeck", defect=defect)
    tiny = write_tiny_model(tmp_path, segmentor_config, FCN | {"model.neck": neck})
    capfd.readouterr()
    with pytest.raises(UsageError, match=message):
        tiny.export()
    assert not list(tmp_path.glob("*.onnx")) and capfd.readouterr() == ("", "")


def test_wrong_post_processing_is_rejected(segmentor_config, tmp_path, monkeypatch):
    tiny = write_tiny_model(tmp_path, segmentor_config, FCN)
    from mmseg.models import EncoderDecoder

    inference = EncoderDecoder.inference
    monkeypatch.setattr(EncoderDecoder, "inference", lambda *args: inference(*args).roll(1, 1))
    with pytest.raises(UsageError, match="nothing was written: label_map differs"):
        tiny.export()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.test_cfg.rcnn.nms.type": "soft_nms"}, "model.test_cfg.rcnn.nms.type='soft_nms'"),
        ({"model.test_cfg.rpn.nms.class_agnostic": True}, "model.test_cfg.rpn.nms.class_agnostic"),
        ({"model.test_cfg.rcnn.max_per_img": -1}, "model.test_cfg.rcnn.max_per_img=-1"),
        (
            {"model.roi_head.mask_roi_extractor.roi_layer.pool_mode": "max"},
            "model.roi_head.mask_roi_extractor.roi_layer.pool_mode='max'",
        ),
        ({"model.type": "CascadeRCNN"}, r"model \(CascadeRCNN\): the supported types are Faster"),
        (
            {"test_dataloader.dataset.pipeline": [READ_IMAGE, dict(type="Pad", size_divisor=8)]},
            r"test_dataloader.dataset.pipeline.1 \(Pad\)",
        ),
    ],
)
def test_an_unsupported_part_of_a_detector_is_named(detector, tmp_path, options, message):
    with pytest.raises(UsageError, match=f"cannot export {message}"):
        export_model(
            detector.config, detector.checkpoint, output=tmp_path / "a.onnx", options=options
        )


def test_other_unsupported_requests_name_their_cause(segmentor, tmp_path):
    def export(config=segmentor.config, checkpoint=segmentor.checkpoint, name="a.onnx", **kwargs):
        export_model(config, checkpoint, output=tmp_path / name, **kwargs)

    with pytest.raises(UsageError, match=r"cannot export model\.test_cfg\.mode='slide'"):
        export(options={"model.test_cfg.mode": "slide"})
    with pytest.raises(UsageError, match=r"cannot export model \(PointNet2\)"):
        export(load_config("pointnet2_1xb32-200e_scannet"))
    with pytest.raises(UsageError, match=r"must end in \.onnx"):
        export(name="tiny.pth")
    with pytest.raises(UsageError, match="is not a checkpoint"):
        export(checkpoint=segmentor.onnx_path)
    assert not list(tmp_path.iterdir())
