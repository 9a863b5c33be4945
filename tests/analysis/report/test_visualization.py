import numpy as np

from fpt_plugin.analysis.report.records import DetectionRecord, Instances
from fpt_plugin.analysis.report.visualization import Shape, build_visualization


def test_instances_are_scaled_to_the_thumbnail_and_filtered_by_confidence():
    boxes = np.array([[100, 20, 300, 60], [0, 0, 8, 8]])
    instances = Instances(boxes, np.array([2, 0]), [[[100, 20, 300, 20, 300, 60]]])
    record = DetectionRecord(
        "x", (1280, 80), instances, np.zeros((0, 4)), instances, np.array([0.9, 0.2])
    )
    visualization = build_visualization(record, np.zeros((80, 1280, 3), np.uint8), 3, 0.5)
    assert visualization.size == (640, 40)
    assert visualization.prediction.shapes == [
        Shape(2, [50, 10, 100, 20], [[50, 10, 150, 10, 150, 30]], 0.9)
    ]
    assert [shape.label for shape in visualization.ground_truth.shapes] == [2, 0]
