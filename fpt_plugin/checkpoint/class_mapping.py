"""Transfers the per-class weights of a checkpoint to a model with other classes, by class name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

# The layers of mmdet's, mmseg's and our heads that have an output channel for each class.
CLASSIFIER_NAME = re.compile(
    r"(\w+\.)*(\w+_cls|cls_(score|embed|branches|convs\.\d+)|reppoints_cls_out|(heatmap_)?head(?=\.2)"
    r"|(conv|fc)_(logits|seg)|fc_mask_iou|label_embedding)(\.\d+)?"
)
# A classifier has at most this many channels after its classes: the background, or Seesaw loss's
# two objectness logits.
MAX_TRAILING_CHANNELS = 2


@dataclass(frozen=True)
class ClassLayout:
    """The position of each class along the first dimension of a layer's weight and bias.

    Attributes:
        groups: The number of times that the layout repeats, such as once for each anchor.
        leading: The number of channels in each group before its classes.
        width: The number of consecutive channels for each class, such as 4 box offsets.
        trailing: The number of channels in each group after its classes, such as the background.
    """

    groups: int = 1
    leading: int = 0
    width: int = 1
    trailing: int = 0

    def count_channels(self, num_classes: int) -> int:
        """Return the size of the first dimension for ``num_classes`` classes."""
        return self.groups * (self.leading + num_classes * self.width + self.trailing)

    def split_channels(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Return views (groups, classes, width, ...) and (groups, trailing, ...) of ``tensor``."""
        groups = tensor.unflatten(0, (self.groups, -1))
        end = groups.shape[1] - self.trailing
        return groups[:, self.leading : end].unflatten(1, (-1, self.width)), groups[:, end:]

    def list_channels(self, num_classes: int, labels: Sequence[int]) -> list[int]:
        """Return the indices of the channels of ``labels``, and of those that have no class."""
        group_size = self.count_channels(num_classes) // self.groups
        offsets = [*range(self.leading), *range(group_size - self.trailing, group_size)]
        offsets += [
            self.leading + label * self.width + i for label in labels for i in range(self.width)
        ]
        return [group * group_size + offset for group in range(self.groups) for offset in offsets]


def _get_layout(head: Any, layer_name: str, channels: int) -> ClassLayout | None:
    num_classes = head.num_classes
    if layer_name == "fc_reg" and not getattr(head, "reg_class_agnostic", True):
        return ClassLayout(width=channels // num_classes)
    if re.fullmatch(r"convs_pred\.\d+", layer_name) and hasattr(head, "num_attrib"):  # YOLOv3
        return ClassLayout(channels // head.num_attrib, leading=head.num_attrib - num_classes)
    if not CLASSIFIER_NAME.fullmatch(layer_name) or getattr(head, "class_agnostic", False):
        return None
    group_size = getattr(head, "cls_out_channels", channels)
    trailing = group_size - num_classes
    if channels % group_size or not 0 <= trailing <= MAX_TRAILING_CHANNELS:
        return None
    return ClassLayout(channels // group_size, trailing=trailing)


def find_class_layouts(model: nn.Module, num_classes: int) -> dict[str, ClassLayout]:
    """Return, by state dict key, the layout of each tensor that has weights for each class."""
    layouts = {}
    for head_name, head in model.named_modules():
        # An RPN has num_classes=1, but its class is "any object".
        if getattr(head, "num_classes", None) != num_classes or "rpn_head" in head_name:
            continue
        for key, tensor in head.named_parameters(remove_duplicate=False):
            if tensor.dim() and (layout := _get_layout(head, key.rpartition(".")[0], len(tensor))):
                layouts[f"{head_name}.{key}".removeprefix(".")] = layout
    return layouts


def match_classes(source_classes: Sequence[str], target_classes: Sequence[str]) -> dict[int, int]:
    """Return the source label of each target label whose class name is in both lists.

    The occurrences of a repeated name are matched in order.
    """
    source_labels: dict[str, list[int]] = {}
    for label, name in enumerate(source_classes):
        source_labels.setdefault(name, []).append(label)
    return {
        label: source_labels[name].pop(0)
        for label, name in enumerate(target_classes)
        if source_labels.get(name)
    }


def remap_class_weights(
    model: nn.Module,
    state_dict: Mapping[str, Tensor],
    source_classes: Sequence[str],
    target_classes: Sequence[str],
) -> dict[str, Tensor]:
    """Convert a checkpoint's per-class tensors to the classes of ``model``.

    Classes may be reordered, added and removed. An added class keeps the weights that it has in
    ``model``, so initialize that first. Channels without a class, such as the background's, come
    from the checkpoint.

    Args:
        model: The model, whose heads have ``len(target_classes)`` classes. It is not modified.
        state_dict: The checkpoint's tensors.
        source_classes: The checkpoint's class names, in label order.
        target_classes: The model's class names, in label order.

    Returns:
        The converted tensors only, by key, in the shapes that ``model`` has.
    """
    labels = match_classes(source_classes, target_classes)
    parameters = model.state_dict()
    remapped = {}
    for key, layout in find_class_layouts(model, len(target_classes)).items():
        target = parameters[key].cpu().clone()
        source_shape = (layout.count_channels(len(source_classes)), *target.shape[1:])
        if key in state_dict and state_dict[key].shape == source_shape:
            source_channels = layout.list_channels(len(source_classes), list(labels.values()))
            target_channels = layout.list_channels(len(target_classes), list(labels))
            target[target_channels] = state_dict[key][source_channels].to(target)
            remapped[key] = target
    # A binary segmentor has one logit, of class 1 against class 0, so a swap negates it.
    is_reordered = any(new != old for new, old in labels.items())
    if len(target_classes) == len(source_classes) == 2 and is_reordered:
        for key in parameters.keys() & state_dict.keys():
            if ".conv_seg." in key and len(parameters[key]) == len(state_dict[key]) == 1:
                remapped[key] = -state_dict[key]
    return remapped
