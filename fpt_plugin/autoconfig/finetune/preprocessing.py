"""How the source model reads and resizes an image, which fine-tuning keeps."""

from collections.abc import Sequence
from typing import Any

from ...config.query import IMAGE_LOADERS, LABEL_LOADERS, iter_datasets
from ...config.serialize import Code
from ...data.formats import ResolvedDataset
from ...data.images import read_image
from ...data.tiles import Tiling
from ...errors import UsageError, wrap_errors
from ..resize_policy import ResizePolicy
from ..stats import DatasetStats
from .source import SourceModel, get_type_name, iter_settings, remove_scopes

# The test transforms that also suit training.
RESIZE_TRANSFORMS = ("Resize", "FixScaleResize", "Pad", "ResizeToMultiple")
PACK_TRANSFORMS = ("PackDetInputs", "PackSegInputs")
# The options of ReadImage that determine the pixel values. The other describes the annotations.
CONVERSION_OPTIONS = ("value_range", "bands")


def _get_pipeline(source: SourceModel, split: str) -> list[dict[str, Any]]:
    _, dataset = next(iter_datasets(source.cfg.to_dict(), split))
    return remove_scopes(list(dataset.get("pipeline", ())), source.spec.library)


def _find_pair(settings: Any, key: str) -> Any:
    """Return the first value of ``key`` in ``settings`` that is two numbers, or None."""
    values = (item.get(key) for item in iter_settings(settings))
    return next((tuple(x) for x in values if isinstance(x, (list, tuple)) and len(x) == 2), None)


def get_resize_transforms(source: SourceModel) -> tuple[dict[str, Any], ...]:
    """Return the source's test transforms between loading and packing, in terms of ``scale``.

    Raises:
        UsageError: If one of them cannot be used in training.
    """
    transforms = []
    for transform in _get_pipeline(source, "test"):
        name = get_type_name(transform)
        if name in RESIZE_TRANSFORMS:
            transforms.append(transform)
        elif name not in IMAGE_LOADERS + LABEL_LOADERS + PACK_TRANSFORMS or transform.get(
            "to_float32"
        ):
            raise UsageError(
                f"--from does not support {transform} in the test pipeline of "
                f"{source.spec.config}. It keeps only {', '.join(RESIZE_TRANSFORMS)}"
            )
    if resize := next((item for item in transforms if _find_pair(item, "scale")), None):
        resize["scale"] = Code("scale")
    elif source.spec.task.predicts_instances and "tiles" not in source.model_config:
        raise UsageError(
            f"--from needs a Resize with a scale in {source.spec.config}'s test pipeline"
        )
    return tuple(transforms)


def get_resize_policy(source: SourceModel, stats: DatasetStats) -> ResizePolicy:
    """Return the source's scale and tiling, applied to a dataset with these ``stats``."""
    tiles = source.model_config.get("tiles")
    tiling = Tiling(**tiles) if tiles else None
    long_side, short_side = stats.typical_size
    scale = _find_pair(_get_pipeline(source, "test"), "scale")
    if tiling is not None and not tiling.zooms:
        scale = _find_pair(_get_pipeline(source, "train"), "scale")
    if scale is None:
        factor = tiling.get_scale_factors(stats.typical_size)[0] if tiling else 1
        scale = round(long_side * factor), max(round(short_side * factor), 1)
    return ResizePolicy(min(max(scale) / long_side, min(scale) / short_side), scale, tiling)


def get_crop_size(source: SourceModel) -> tuple[int, int] | None:
    """Return the height and width of a segmentor's training crops, or None if it states none.

    Crops of cached feature maps do not count: they are too small for the backbone itself.
    """
    pipeline = _get_pipeline(source, "train")
    if any(get_type_name(transform) == "AlignedCrop" for transform in pipeline):
        return None
    preprocessor = source.model_config.get("data_preprocessor")
    return _find_pair(pipeline, "crop_size") or _find_pair(preprocessor, "size")


def get_read_options(
    source: SourceModel, dataset: ResolvedDataset, dataset_options: dict[str, Any]
) -> dict[str, Any]:
    """Return ``dataset_options`` for ``ReadImage``, with the source's value range and bands.

    Raises:
        UsageError: If the dataset's images lack the source's bands.
    """
    readers: Sequence[dict] = [
        item for item in _get_pipeline(source, "test") if get_type_name(item) == "ReadImage"
    ]
    kept = {key: x[key] for x in readers for key in CONVERSION_OPTIONS if x.get(key) is not None}
    if not kept:
        return dataset_options
    path = dataset.splits["train"].images[0].path
    message = f"{source.spec.config} reads images with {kept}, which does not suit {path}"
    if ("bands" in kept) != ("bands" in dataset_options):
        raise UsageError(f"{message}: it has other bands")
    with wrap_errors(message, (ValueError,)):
        read_image(path, **kept)
    return dataset_options | kept
