"""Label maps: images with one value or color for each class."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from ...errors import UsageError
from ...task import Task
from ..files import IMAGE_SUFFIXES
from .base import LabelFormat
from .class_list import read_class_list
from .data_yaml import DataYaml, find_data_yaml
from .dataset import DatasetOptions, LabeledImage, ResolvedDataset, ResolvedSplit
from .directory import DatasetDirectory
from .label_map_classes import find_classes
from .mask_files import (
    INSTANCE_DIRECTORY,
    find_class_list,
    find_mask_splits,
    find_masks,
    pair_with_labels,
    select_masks,
)
from .paired_splits import DeclaredSplit, find_image_lists


class LabelMapFormat(LabelFormat):
    name = "maps"
    description = "label maps"
    label_suffixes = IMAGE_SUFFIXES
    default_for = (Task.SEMANTIC_SEGMENTATION,)
    accepts_class_file = True
    accepts_ignore_values = True

    def detect(self, directory: DatasetDirectory, task: Task | None) -> Path | None:
        if task is not None and task.predicts_instances:
            return None
        masks = select_masks(directory, find_masks(directory), INSTANCE_DIRECTORY)
        return next(iter(directory.filter_explicit_labels(masks)), None)

    def resolve(self, directory: DatasetDirectory, options: DatasetOptions) -> ResolvedDataset:
        if options.task is not None and options.task.predicts_instances:
            raise UsageError(
                f"{options.model_name} learns from objects, and label maps have none. If each "
                "value is an object, add --format instances"
            )
        notes: list[str] = []
        data_yaml = _find_semantic_data_yaml(directory)
        declarations = (
            {} if options.uses_all_splits else _find_declared_splits(directory, data_yaml)
        )
        locations = find_mask_splits(directory, INSTANCE_DIRECTORY, declarations, notes)
        class_file = find_class_list(directory)
        if class_file is None and data_yaml and "names" in data_yaml.settings:
            class_file = data_yaml.path
        class_list = read_class_list(class_file) if class_file else options.default_class_list
        if class_list is None:
            notes.append("no classes.txt or --classes, so classes are named by value")
        pairs = {
            split: pair_with_labels(location.image_dir, location.label_path, location.subset)
            for split, location in locations.items()
        }
        paths = list(dict.fromkeys(path for each in pairs.values() for _, path in each))
        classes = find_classes(paths, class_list, options.ignore_values)
        if classes.stray_count:
            notes.append(
                f"{classes.stray_count} stray values, from compression or interpolation, are read "
                "as the nearest class"
            )
        splits = {}
        for split, location in locations.items():
            images = tuple(
                LabeledImage(
                    name=image.relative_to(location.image_dir).as_posix(),
                    path=image,
                    size=classes.sizes[label_map],
                    label_path=label_map,
                    classes=classes.names_by_file[label_map],
                )
                for image, label_map in pairs[split]
            )
            splits[split] = ResolvedSplit(
                location.image_dir, location.label_path, location.subset, images
            )
        return ResolvedDataset(
            directory.root,
            self.name,
            Task.SEMANTIC_SEGMENTATION,
            MappingProxyType(splits),
            classes.names,
            label_values=classes.values,
            ignore_values=classes.ignore_values,
            notes=tuple(notes),
        )


def _find_semantic_data_yaml(directory: DatasetDirectory) -> DataYaml | None:
    """Return the ``data.yaml`` if Ultralytics would read it as a dataset of label maps."""
    data_yaml = find_data_yaml(directory)
    if data_yaml is None or "masks_dir" in data_yaml.settings:
        return data_yaml
    return data_yaml if (data_yaml.path.parent / "masks").is_dir() else None


def _find_declared_splits(
    directory: DatasetDirectory, data_yaml: DataYaml | None
) -> Mapping[str, DeclaredSplit]:
    if data_yaml is not None:
        mask_dir_name = next(iter(data_yaml.get_paths("masks_dir")), "masks")
        if declarations := data_yaml.get_splits(mask_dir_name, directory):
            return declarations
    return find_image_lists(directory, has_masks=True)
