"""What a config's test pipeline and data preprocessor do to an image, as plain values."""

from dataclasses import dataclass
from typing import Any

from mmengine import Config

from ..config.query import IMAGE_LOADERS, LABEL_LOADERS, iter_datasets
from .support import UnsupportedPartError, check_type, check_value

PACKERS = ("PackDetInputs", "PackSegInputs")


@dataclass(frozen=True)
class Preprocessing:
    """The steps from an RGB image to the network's input, in order.

    Attributes:
        scale: The ``scale`` of ``Resize``, a width and a height. None keeps the image's size.
        keep_ratio: Whether the image is resized to fit within ``scale``, in either orientation.
        is_rgb: Whether the network takes RGB, and not BGR.
        mean: What is subtracted from each of the network's channels.
        std: What each channel is then divided by.
        size_divisor: The bottom and the right are padded to a multiple of this.
        min_size: The height and width that they are padded to at least.
        pad_value: The value of the padding, after normalization.
    """

    scale: tuple[int, int] | None
    keep_ratio: bool
    is_rgb: bool
    mean: list[float]
    std: list[float]
    size_divisor: int
    min_size: tuple[int, int]
    pad_value: float

    @property
    def has_fixed_size(self) -> bool:
        """Whether the network's input has the same size for every image."""
        return self.scale is not None and not self.keep_ratio


def _find_resize(dataset_key: str, pipeline: list[dict]) -> dict[str, Any]:
    """Return the test pipeline's ``Resize``, or an empty dict, and reject any other transform."""
    resize: dict[str, Any] = {}
    for index, transform in enumerate(pipeline):
        key = f"{dataset_key}.pipeline.{index}"
        if transform["type"] == "Resize" and not resize:
            resize = transform
            check_value(f"{key}.scale_factor", resize.get("scale_factor"), [None])
            check_value(f"{key}.backend", resize.get("backend", "cv2"), ["cv2"])
            check_value(
                f"{key}.interpolation", resize.get("interpolation", "bilinear"), ["bilinear"]
            )
        elif "grayscale" in transform.get("color_type", ""):
            check_value(f"{key}.color_type", transform["color_type"], ["color"])
        elif transform["type"] not in (*IMAGE_LOADERS, *LABEL_LOADERS, *PACKERS):
            reason = "the only supported transform between loading and packing is one Resize"
            raise UnsupportedPartError(f"{key} ({transform['type']})", reason)
    return resize


def read_preprocessing(cfg: Config, preprocessor: Any) -> Preprocessing:
    """Return the preprocessing of the test pipeline in ``cfg`` and of the model's ``preprocessor``.

    Raises:
        UnsupportedPartError: If either has a step that :class:`Preprocessing` lacks.
    """
    key = "model.data_preprocessor"
    check_type(key, preprocessor, ["DetDataPreprocessor", "SegDataPreProcessor"])
    dataset_key, dataset = next(iter_datasets(cfg, "test"))
    resize = _find_resize(dataset_key, dataset["pipeline"])
    scale = resize.get("scale")
    if isinstance(scale, int):
        scale = scale, scale
    mean = [0.0] * 3
    std = [1.0] * 3
    if preprocessor._enable_normalize:
        check_value(f"len({key}.mean)", len(preprocessor.mean), [1, 3])
        mean = preprocessor.mean.flatten().expand(3).tolist()
        std = preprocessor.std.flatten().expand(3).tolist()
    # Pipelines load BGR, so a preprocessor that swaps the channels gives RGB.
    if type(preprocessor).__name__ == "DetDataPreprocessor":
        is_rgb = preprocessor._channel_conversion
        padding = dict(size_divisor=preprocessor.pad_size_divisor)
        pad_value = preprocessor.pad_value
    else:
        is_rgb = preprocessor.channel_conversion
        padding = preprocessor.test_cfg or {}
        pad_value = preprocessor.pad_val
    min_height, min_width = padding.get("size") or (1, 1)
    return Preprocessing(
        scale=None if scale is None else (scale[0], scale[1]),
        keep_ratio=resize.get("keep_ratio", False),
        is_rgb=is_rgb,
        mean=mean,
        std=std,
        size_divisor=padding.get("size_divisor") or 1,
        min_size=(min_height, min_width),
        pad_value=float(pad_value),
    )


def remove_resize(cfg: Config) -> None:
    """Remove the ``Resize`` from each test pipeline of ``cfg``, in place.

    Raises:
        UnsupportedPartError: If a pipeline has a transform that no exported file contains.
    """
    for key, dataset in iter_datasets(cfg, "test"):
        resize = _find_resize(key, dataset["pipeline"])
        dataset["pipeline"] = [item for item in dataset["pipeline"] if item is not resize]
