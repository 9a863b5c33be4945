"""The registered label formats, and the two entry points that dispatch to them."""

from dataclasses import replace
from pathlib import Path

from ...errors import UsageError
from ...task import Task
from ..files import IMAGE_SUFFIXES
from ..subset import ALL_IMAGES, Subset
from .annotation_set import AnnotationSet, LabelOptions
from .base import LabelFormat
from .dataset import DatasetOptions, ResolvedDataset, SplitLocation
from .directory import DatasetDirectory
from .instance_format import InstanceFormat

FORMATS: dict[str, LabelFormat] = {}


def register_format(label_format: LabelFormat) -> None:
    """Make a format available to detection, to ``--format`` and to the datasets."""
    if label_format.name in FORMATS:
        raise ValueError(f"a label format named {label_format.name!r} is already registered")
    FORMATS[label_format.name] = label_format


def get_format(name: str) -> LabelFormat:
    """Return the format that is registered as ``name``."""
    if name not in FORMATS:
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, got {name!r}")
    return FORMATS[name]


def detect_format(directory: DatasetDirectory, task: Task | None) -> LabelFormat:
    """Return the format of the dataset's labels. ``task`` is that of the user's model, if any."""
    examples = {
        label_format: path
        for label_format in FORMATS.values()
        if (path := label_format.detect(directory, task))
    }
    for label_format in examples:
        if len(examples) == 1 or task in label_format.default_for:
            return label_format
    if examples:
        found = " and ".join(f"{each.description} ({path})" for each, path in examples.items())
        flags = " or ".join(f"--format {each.name}" for each in examples)
        raise UsageError(f"the labels in {directory.root} could be {found}. Choose with {flags}")
    for label_format in FORMATS.values():
        if task in label_format.default_for:
            # Its own error says what is missing.
            return label_format
    raise UsageError(
        f"found no labels for the {len(directory.images)} images in {directory.root}. The formats "
        f"are {', '.join(each.description for each in FORMATS.values())}. Name the format with "
        "--format, or the labels' path with --train-labels"
    )


def resolve_dataset(root: Path, options: DatasetOptions) -> ResolvedDataset:
    """Find a dataset's format, splits and classes, and read each split once.

    Args:
        root: The dataset's directory.
        options: The user's options.

    Raises:
        UsageError: If the labels are invalid or ambiguous, or do not suit ``options``.
    """
    directory = DatasetDirectory(root, options)
    if options.label_format is None:
        label_format = detect_format(directory, options.task)
    else:
        label_format = get_format(options.label_format)
    if options.ignore_values is not None and not label_format.accepts_ignore_values:
        raise UsageError(
            f"--ignore-values is for label maps, and the format is {label_format.name}"
        )
    if options.class_file is not None and not label_format.accepts_class_file:
        raise UsageError(f"--classes is not for {label_format.name} labels, which name their own")
    dataset = label_format.resolve(directory, options)
    if options.uses_all_splits:
        _check_labeled_once(dataset)
    else:
        _check_disjoint_splits(dataset)
    notes = [*dataset.notes, *_describe_unused_images(directory, dataset)]
    return replace(dataset, notes=tuple(dict.fromkeys(notes)))


def _check_labeled_once(dataset: ResolvedDataset) -> None:
    """Reject an image that two label files annotate, since either could be meant."""
    label_paths: dict[Path, Path] = {}
    for split in dataset.splits.values():
        for image in split.images:
            if (other := label_paths.setdefault(image.path, image.label_path)) != image.label_path:
                raise UsageError(
                    f"both {other} and {image.label_path} annotate {image.path}. Name the one to "
                    "evaluate with --train-labels"
                )


def _check_disjoint_splits(dataset: ResolvedDataset) -> None:
    """Reject splits that take one image, unless label files list it for both."""
    train, val = dataset.splits["train"], dataset.splits.get("val")
    if val is None or val.label_path.is_file():
        return
    if shared := {image.path for image in train.images} & {image.path for image in val.images}:
        raise UsageError(
            f"{len(shared)} images would be in both train and val, such as {min(shared)}. Give "
            "each split its own image directory, or list its images in train.txt and val.txt"
        )


def _describe_unused_images(directory: DatasetDirectory, dataset: ResolvedDataset) -> list[str]:
    """Return notes that count the images which no split uses or has already reported."""
    unused = set(directory.images)
    for split in dataset.splits.values():
        unused -= {path for image in split.images for path in (image.path, image.label_path)}
        if split.annotations is not None:
            unused -= set(split.annotations.unlabeled_images)
    notes = []
    if unused:
        notes.append(f"{len(unused)} images are in neither split, such as {min(unused)}")
    scanned_images = set(directory.images)
    for path in directory.output_directories:
        images = {file for file in path.rglob("*") if file.name.lower().endswith(IMAGE_SUFFIXES)}
        if count := len(images - scanned_images):
            notes.append(f"{count} images in {path} are skipped, as it is an output directory")
    return notes


def read_annotations(
    label_path: str | Path,
    image_dir: str | Path,
    options: LabelOptions,
    subset: Subset = ALL_IMAGES,
) -> AnnotationSet:
    """Return the object annotations of one split, in any format.

    Args:
        label_path: A COCO JSON, or the directory of another format's files.
        image_dir: The image directory.
        options: The format, and how to interpret it.
        subset: The images that belong to the split.
    """
    label_format = get_format(options.format)
    if not isinstance(label_format, InstanceFormat):
        raise UsageError(f"format={options.format!r} has no object annotations")
    location = SplitLocation(Path(image_dir), Path(label_path), subset)
    return label_format.read_split(location, options).apply_options(options)
