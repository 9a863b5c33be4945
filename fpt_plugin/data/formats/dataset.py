"""The input and the result of resolving a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ...task import Task
from ..masks import Size
from ..subset import ALL_IMAGES, Subset
from .annotation_set import AnnotationSet, LabelOptions
from .mask_images import LabelValue

if TYPE_CHECKING:
    from .class_list import ClassList

SPLIT_NAMES = ("train", "val")


@dataclass(frozen=True)
class DatasetOptions:
    """The user's options. The files determine whatever is None.

    Paths are relative to the dataset's root or to the current directory.

    Args:
        task: The task of the model that the user named.
        label_format: The name of a registered format.
        class_file: A file that lists the class names.
        ignore_values: Further values of unlabeled pixels. If empty, 255 is a class too.
        train_images: The image directory of the train split.
        train_labels: Its label file or directory.
        val_images: The image directory of the val split.
        val_labels: Its label file or directory.
        model_name: The model, for error messages.
        box_model: The model to suggest if the objects lack masks.
        uses_all_splits: Whether to find every labeled image, a test split's too, and not only
            train and val. The dataset then need not have a train split.
        default_class_list: The classes of label maps, if the dataset does not list them.
    """

    task: Task | None = None
    label_format: str | None = None
    class_file: Path | None = None
    ignore_values: Sequence[LabelValue] | None = None
    train_images: Path | None = None
    train_labels: Path | None = None
    val_images: Path | None = None
    val_labels: Path | None = None
    model_name: str = "the model"
    box_model: str = "faster-rcnn_r50_fpn"
    uses_all_splits: bool = False
    default_class_list: "ClassList | None" = None


@dataclass(frozen=True)
class SplitLocation:
    """Where a split's images and labels are."""

    image_dir: Path
    # A file for the whole split, or a directory with a file for each image.
    label_path: Path
    subset: Subset = ALL_IMAGES
    # Directories to try if image_dir lacks the images that the label file lists.
    fallback_image_dirs: tuple[Path, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class LabeledImage:
    """One image of a split."""

    # The POSIX path from the split's image directory.
    name: str
    path: Path
    # The width and height that the labels are for.
    size: Size
    label_path: Path
    # The names of the classes in the image.
    classes: frozenset[str]


@dataclass(frozen=True)
class ResolvedSplit:
    """A split's location and contents."""

    image_dir: Path
    label_path: Path
    subset: Subset
    images: tuple[LabeledImage, ...]
    # None for label maps.
    annotations: AnnotationSet | None = None

    @property
    def summary(self) -> str:
        """The counts of used and skipped objects. Empty for label maps."""
        return "" if self.annotations is None else self.annotations.summary


@dataclass(frozen=True)
class ResolvedDataset:
    """A dataset's format, task, splits and classes."""

    root: Path
    label_format: str
    task: Task
    # "train", and "val" if the dataset has one. With uses_all_splits, any names.
    splits: Mapping[str, ResolvedSplit]
    classes: tuple[str, ...]
    # None for label maps. Its class_file is absolute.
    label_options: LabelOptions | None = None
    # For label maps: each class's value, and the values of unlabeled pixels.
    label_values: tuple[LabelValue, ...] = ()
    ignore_values: tuple[LabelValue, ...] = ()
    # Messages for the user, such as which files are unused.
    notes: tuple[str, ...] = ()

    @property
    def class_file(self) -> Path | None:
        """The file that the parser takes the class names from, if any."""
        class_file = self.label_options and self.label_options.class_file
        return Path(class_file) if class_file else None
