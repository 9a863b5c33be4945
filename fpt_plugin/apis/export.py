"""ONNX export."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config.load import ConfigSource, load_config
from ..config.query import get_image_loaders, get_task, iter_datasets
from ..errors import UsageError
from ..export.requirements import require_exporter
from ..export.session import SUFFIX, is_onnx_file
from ..export.support import UnsupportedPartError
from ..inference.model import TrainedModel
from ..task import Task
from ..tiled.base import TiledModel
from ..utils.atomic_write import write_atomically


@dataclass(frozen=True)
class ExportResult:
    """The result of :func:`export_model`.

    Attributes:
        path: The ONNX file.
        checkpoint: The checkpoint that its weights are from.
        output_names: Its outputs, in order.
        verified_sizes: The heights and widths of the images on which it agreed with PyTorch.
        tile_size: The long side of a tile if the file is a tiled model's tile network, else None.
        notes: The steps of the model's inference that the file leaves to its caller.
    """

    path: Path
    checkpoint: str
    output_names: list[str]
    verified_sizes: list[tuple[int, int]]
    tile_size: int | None
    notes: list[str]


def _check_output_path(path: Path, overwrite: bool) -> None:
    if not is_onnx_file(path):
        raise UsageError(f"the output file's name must end in {SUFFIX}, got {path}")
    if path.is_dir():
        raise UsageError(f"{path} is a directory")
    if (path.exists() or path.is_symlink()) and not overwrite:
        raise UsageError(f"{path} exists. Name another file, or pass --force to overwrite it")


def _describe_omitted_steps(trained: TrainedModel) -> list[str]:
    notes = []
    if isinstance(trained.model, TiledModel):
        tiling = trained.model.tiling
        scaling = f"by each of {list(tiling.zooms)}" if tiling.zooms else "to fit in one tile"
        notes.append(
            "This model is tiled, so the file is its tile network, which does not resize. Scale "
            f"an image {scaling}, pass tiles of up to {tiling.size}x{tiling.size} pixels, and "
            "merge their outputs."
        )
    _, dataset = next(iter_datasets(trained.cfg, "test"))
    loader = get_image_loaders(dataset["pipeline"])[0]
    if options := [f"{key}={loader[key]}" for key in ("bands", "value_range") if loader.get(key)]:
        notes.append(
            f"The file takes 8-bit RGB. Convert an image as ReadImage({', '.join(options)}) does."
        )
    return notes


def export_model(
    config: ConfigSource,
    checkpoint: str | Path | None = None,
    *,
    output: str | Path,
    overwrite: bool = False,
    options: Mapping[str, Any] | None = None,
    work_dir: str | Path | None = None,
) -> ExportResult:
    """Write a trained model, with its pre- and post-processing, as one ONNX file.

    The file takes a uint8 RGB ``image`` (height, width, 3) of any size. It is written only if it
    agrees with PyTorch on two images of other sizes than the one that it was exported at.

    Args:
        config: A work directory, a config, or a name or path for :func:`load_config`.
        checkpoint: A path or URL. The default is the best checkpoint in the work directory,
            else the latest.
        output: The ONNX file's path.
        overwrite: Whether to replace an existing file.
        options: See :func:`load_config`, also for ``work_dir``.

    Raises:
        UsageError: If a part of the model is unsupported, or the file disagrees with PyTorch.
        ImportError: If torch is too old, or onnx, onnxscript or onnxruntime is missing.
    """
    require_exporter()
    from ..export.model import convert_model

    path = Path(output)
    _check_output_path(path, overwrite)
    if is_onnx_file(checkpoint):
        raise UsageError(f"{checkpoint} is not a checkpoint. Name the output file with -o")
    cfg = load_config(config, options, work_dir)
    if get_task(cfg) in (None, Task.POINT_CLOUD_SEGMENTATION):
        reason = "only mmdet's and mmseg's image models are supported"
        raise UnsupportedPartError(f"model ({cfg.model.get('type')})", reason)
    trained = TrainedModel(cfg, checkpoint, "cpu")
    tile_size = trained.model.tiling.size if isinstance(trained.model, TiledModel) else None
    model, sizes = convert_model(trained, tile_size)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(model.SerializeToString())
    output_names = [value.name for value in model.graph.output]
    notes = _describe_omitted_steps(trained)
    return ExportResult(path, trained.checkpoint, output_names, sizes, tile_size, notes)
