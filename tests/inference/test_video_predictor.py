import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from pycocotools.mask import decode

from fpt_launcher import main
from fpt_plugin.apis import load_model, predict_images
from fpt_plugin.inference.model import TrainedModel
from fpt_plugin.inference.video_predictor import InstanceColors, VideoPredictor
from tests.support.oracles import find_red_objects
from tests.support.prediction import run_predict
from tests.support.user_data import CLASSES
from tests.support.video import HEIGHT, WIDTH, decode_video, write_video

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_a_detector_writes_a_video_and_a_line_for_each_frame(detector, capsys):
    work_dir = detector[1].parent
    write_video("clip.mp4", 3, rate=10, rotation=dict(degrees=90))
    inputs = ["clip.mp4", str(detector[0] / "val")]
    assert main(["predict", str(work_dir), *inputs, "--out-dir", "out", "--score-thr", "0"]) == 0
    assert "4 of 4 images done" in (stdout := capsys.readouterr().out)
    assert "3 frames of clip.mp4 done" in stdout
    frames, _, rate = decode_video("out/drawn/clip.mp4")
    assert (len(frames), frames[0].shape, rate) == (3, (WIDTH, HEIGHT, 3), 10)
    lines = read_lines("out/frames/clip.jsonl")
    assert [(line["frame"], line["time"]) for line in lines] == [(0, 0), (1, 0.1), (2, 0.2)]
    for line, expected in zip(
        lines, load_model(work_dir).predict_video("clip.mp4", 0), strict=True
    ):
        detections = line["detections"]
        assert detections and [x["box"] for x in detections] == expected.boxes.tolist()
        assert [x["name"] for x in detections] == [expected.class_names[x] for x in expected.labels]
        assert np.array_equal([decode(x["mask"]) for x in detections], expected.masks)


def test_a_segmentors_lines_hold_its_label_maps(segmentor):
    write_video("clip.webm", 2, codec="libvpx")
    assert run_predict(segmentor, "clip.webm") == 0
    assert not Path("out/images.json").exists()
    results = load_model(*segmentor[1:]).predict_video("clip.webm")
    for line, expected in zip(read_lines("out/frames/clip.jsonl"), results, strict=True):
        assert sum(x["area"] for x in line["segments"]) == HEIGHT * WIDTH
        for segment in line["segments"]:
            assert segment["name"] == CLASSES[segment["label"]]
            assert np.array_equal(decode(segment["mask"]), expected.label_map == segment["label"])


def test_bad_videos_are_reported_and_the_others_predicted(segmentor, capsys):
    content = Path(write_video("cut.mp4", 20)).read_bytes()
    Path("cut.mp4").write_bytes(content[: len(content) * 2 // 3])
    Path("text.avi").write_text("not a video")
    write_video("cut.mkv", 2)
    assert run_predict(segmentor, "cut.mp4", "text.avi", "cut.mkv") == 1
    stderr = capsys.readouterr().err
    assert "cut.mp4 is truncated" in stderr and "text.avi is not a readable video" in stderr
    kept_count = len(read_lines("out/frames/cut.jsonl"))
    assert 5 < kept_count == len(decode_video("out/drawn/cut.mp4")[0]) < 20
    assert len(read_lines("out/frames/cut-2.jsonl")) == 2
    assert run_predict(segmentor, "out/drawn/cut.mp4", "--force") == 1
    assert "is an input" in capsys.readouterr().err


def test_an_interrupt_keeps_the_finished_frames(segmentor, monkeypatch):
    predict_input = TrainedModel.predict_input
    remaining = iter(range(3))

    def predict_until_interrupted(*arguments):
        if next(remaining, None) is None:
            raise KeyboardInterrupt
        return predict_input(*arguments)

    monkeypatch.setattr(TrainedModel, "predict_input", predict_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        predict_images(segmentor[1], write_video("clip.mp4", 20), output_dir="out")
    assert len(read_lines("out/frames/clip.jsonl")) == 3
    assert len(decode_video("out/drawn/clip.mp4")[0]) == 3


def test_memory_does_not_grow_with_the_length(detector):
    trained = load_model(*detector[1:])
    trained.model.test_step = find_red_objects

    def measure_peak_bytes(frame_count):
        path = Path(write_video("clip.mp4", frame_count, size=(160, 120)))
        tracemalloc.start()
        VideoPredictor(trained, path, Path("out"), "clip", 0.3).predict_frames()
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    short_bytes = measure_peak_bytes(10)
    frame_bytes = 160 * 120 * 3
    assert measure_peak_bytes(100) < short_bytes + 30 * frame_bytes


def test_an_object_keeps_its_color_when_the_order_changes():
    colors = InstanceColors()
    boxes = np.array([[0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]], np.float32)
    labels = np.zeros(3, np.int64)
    first, second = colors.assign_colors(boxes[:2], labels[:2])
    new, *kept = colors.assign_colors(boxes[::-1] + 1, labels)
    assert kept == [second, first] and new not in kept
    assert colors.assign_colors(boxes[:0], labels[:0]) == []
