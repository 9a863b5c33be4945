import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mmengine.registry import MODELS, init_default_scope
from torch import nn

from fpt_plugin.checkpoint.class_transfer import transfer_class_weights

class_lists = st.lists(st.sampled_from(["cat", "dog", "bird", "fish"]), min_size=1, unique=True)
BOX_HEAD = dict(type="mmdet.BBoxHead", with_avg_pool=True, roi_feat_size=2, in_channels=4)
SEGMENTATION_HEAD = dict(
    type="mmseg.FCNHead",
    in_channels=4,
    channels=4,
    num_convs=0,
    concat_input=False,
    dropout_ratio=0,
)


def build_head(cfg, classes, source=None, source_classes=(), **options):
    init_default_scope(cfg["type"].partition(".")[0])
    head = MODELS.build(dict(cfg, num_classes=len(classes), **options))
    model = nn.ModuleDict(dict(head=head))
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    if source is not None:
        tensors = transfer_class_weights(model, source.state_dict(), source_classes, classes)
        model.load_state_dict(source.state_dict() | tensors)
    return model


@given(st.lists(class_lists, min_size=2, max_size=3))
def test_softmax_scores_survive_each_change_of_the_classes(generations):
    features = torch.randn(8, 4, 2, 2)
    source_classes = generations[0]
    source = build_head(BOX_HEAD, source_classes)
    merged_count = 0
    for classes in generations[1:]:
        merged_count += len(set(source_classes) - set(classes))
        predictor = dict(type="MergedBackgroundLinear", merged_count=merged_count)
        options = dict(cls_predictor_cfg=predictor) if merged_count else {}
        target = build_head(BOX_HEAD, classes, source, source_classes, **options)
        actual, expected = (model.head(features)[0].softmax(1) for model in (target, source))
        for label, name in enumerate(classes):
            if name in source_classes:
                torch.testing.assert_close(
                    actual[:, label], expected[:, source_classes.index(name)]
                )
            else:
                assert 0 < actual[:, label].min() <= actual[:, label].max() <= 0.01
        source = target
        source_classes = classes


@given(class_lists, class_lists)
def test_a_pixel_of_a_shared_class_keeps_its_class(source_classes, classes):
    source_classes = ["road", *source_classes]
    classes = [*classes, "road"]
    source = build_head(SEGMENTATION_HEAD, source_classes)
    target = build_head(SEGMENTATION_HEAD, classes, source, source_classes)
    features = [torch.randn(1, 4, 8, 8)]
    labels = (model.head(features).argmax(1).flatten().tolist() for model in (target, source))
    for actual, expected in zip(*labels, strict=True):
        assert (
            classes[actual] == source_classes[expected] or source_classes[expected] not in classes
        )


@pytest.mark.parametrize("cfg", [BOX_HEAD, SEGMENTATION_HEAD], ids=["detector", "segmentor"])
def test_added_classes_start_equal_and_are_learned(cfg):
    source_classes = ["cat", "dog"]
    source = build_head(cfg, source_classes)
    model = build_head(cfg, ["cat", "dog", "bird", "fish"], source, source_classes)
    features = torch.eye(4)[..., None, None].expand(-1, -1, 2, 2) * 4
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(100):
        logits = model.head(features)[0] if cfg is BOX_HEAD else model.head([features])[..., 0, 0]
        optimizer.zero_grad()
        F.cross_entropy(logits, torch.arange(4)).backward()
        optimizer.step()
    assert logits.argmax(1).tolist() == [0, 1, 2, 3]


def test_an_added_class_has_the_mean_box_offsets():
    source = build_head(BOX_HEAD, ["cat", "dog"])
    target = build_head(BOX_HEAD, ["bird", "cat"], source, ["cat", "dog"])
    features = torch.randn(3, 4, 2, 2)
    actual, expected = (x.head(features)[1].unflatten(1, (-1, 4)) for x in (target, source))
    torch.testing.assert_close(actual[:, 0], expected.mean(1))
