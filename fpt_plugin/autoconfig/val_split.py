"""An automatic val split that keeps related images together, for a dataset that declares none.

Images are related at two levels. *Copies* of one source image are never separated. A *scene*, such
as a video or the images of a fixed camera, is divided only if whole scenes give no usable split.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..data.fingerprints import get_source_name
from ..data.formats import LabeledImage
from ..data.val_list import ValListEntry, match_images, read_val_list
from ..errors import UsageError, format_truncated_list
from .duplicates import (
    Fingerprints,
    compute_fingerprints,
    label_components,
    link_equal_keys,
    link_similar_images,
)
from .group_split import MAX_VAL_FRACTION, VAL_FRACTION, Group, assign_groups
from .sequences import get_series, get_sort_key, link_consecutive_frames

# More similar images than this, or than half of the dataset, are a scene and not copies.
MAX_COPIES = 30
MIN_VAL_FRACTION = 0.1
# The shortest series of frames that gives val its own last fifth.
MIN_SERIES_LENGTH = 5

# The groups of copies in one scene, in the order of their names.
Scene = list[Group]


@dataclass(frozen=True)
class ValSplit:
    """The lines of the val list, and what the user should know about the split."""

    entries: tuple[ValListEntry, ...]
    notes: tuple[str, ...]

    @property
    def val_count(self) -> int:
        """The number of val images."""
        return sum(entry.is_val for entry in self.entries)


def _find_scenes(images: Sequence[LabeledImage], fingerprints: Fingerprints) -> list[Scene]:
    count = len(images)
    names = [image.name for image in images]
    identical = link_equal_keys(fingerprints.checksums)
    same_source = link_equal_keys(map(get_source_name, names))
    similar = np.concatenate([link_similar_images(fingerprints), same_source])
    consecutive = link_consecutive_frames(names, fingerprints.thumbnails)
    scene_labels = label_components(count, identical, similar, consecutive)
    copy_edges = [identical]
    # A source name holds its copies together even inside a scene of similar images.
    for edges in (similar, same_source):
        labels = label_components(count, edges)
        sizes = np.bincount(labels)[labels[edges[:, 0]]]
        copy_edges.append(edges[sizes <= min(MAX_COPIES, count / 2)])
    copy_labels = label_components(count, *copy_edges)

    copies = defaultdict(list)
    for index in sorted(range(count), key=lambda index: get_sort_key(names[index])):
        copies[copy_labels[index]].append(index)
    scenes = defaultdict(list)
    for indices in copies.values():
        # Selecting by the second half of the checksum leaves its first half uniform.
        checksum = min((fingerprints.checksums[index] for index in indices), key=lambda x: x[8:])
        classes = frozenset(name for index in indices for name in images[index].classes)
        group = Group(tuple(indices), classes, rank=int(checksum[:8], 16) / 16**8)
        scenes[scene_labels[indices[0]]].append(group)
    return list(scenes.values())


def _pin_scene(scene: Scene, listed: dict[int, bool]) -> Scene:
    """Pin the listed images to their split, and each new image to that of the one before it."""
    previous = [[listed[i] for i in group.indices if i in listed] for group in scene]
    if not any(previous):
        return scene
    # A val image that has a copy in train moves there.
    is_val = all(next(filter(None, previous)))
    pinned = []
    for group, splits in zip(scene, previous, strict=True):
        is_val = all(splits) if splits else is_val
        pinned.append(replace(group, pinned_val=is_val))
    return pinned


def _merge_scene(scene: Scene) -> list[Group]:
    if scene[0].pinned_val is not None or len(scene) == 1:
        return scene
    indices = tuple(index for group in scene for index in group.indices)
    return [Group(indices, frozenset().union(*(group.classes for group in scene)), scene[0].rank)]


def _cut_scene(scene: Scene, images: Sequence[LabeledImage]) -> list[Group]:
    """Pin the last fifth of each series in a large scene to val, and the rest to train."""
    is_small = sum(len(group.indices) for group in scene) <= MIN_VAL_FRACTION * len(images)
    if is_small or len(scene) < 3 or scene[0].pinned_val is not None:
        return _merge_scene(scene)
    keys = [get_series(images[group.indices[0]].name) for group in scene]
    lengths = Counter(keys)
    series = defaultdict(list)
    for key, group in zip(keys, scene, strict=True):
        series[key if lengths[key] >= MIN_SERIES_LENGTH else None].append(group)
    return [
        replace(group, pinned_val=index >= round((1 - VAL_FRACTION) * len(groups)))
        for groups in series.values()
        for index, group in enumerate(groups)
    ]


def _iter_candidates(scenes: list[Scene], images: Sequence[LabeledImage]) -> Iterator[set[int]]:
    """Yield val splits from the least leaky on: whole scenes, the ends of scenes, and copies."""
    yield assign_groups([group for scene in scenes for group in _merge_scene(scene)])
    yield assign_groups([group for scene in scenes for group in _cut_scene(scene, images)])
    yield assign_groups([group for scene in scenes for group in scene])


def _get_classes(images: Sequence[LabeledImage], indices: set[int]) -> set[str]:
    return {name for index in indices for name in images[index].classes}


def _choose_val_images(scenes: list[Scene], images: Sequence[LabeledImage]) -> set[int]:
    """Return the first candidate of a usable size that trains all classes and evaluates most."""
    group_counts = Counter(name for scene in scenes for group in scene for name in group.classes)
    divisible = {name for name, count in group_counts.items() if count > 1}
    fallback = None
    for val in _iter_candidates(scenes, images):
        val_classes = _get_classes(images, val)
        train_classes = _get_classes(images, set(range(len(images))) - val)
        if not val_classes or not train_classes:
            continue
        fallback = fallback or val
        if (
            MIN_VAL_FRACTION <= len(val) / len(images) <= MAX_VAL_FRACTION
            and val_classes <= train_classes
            and 2 * len(val_classes) > len(divisible)
        ):
            return val
    if fallback is None:
        raise UsageError(
            "the dataset has too few distinct labeled images to hold some out. Add more, or name "
            "a val split with --val-images and --val-labels"
        )
    return fallback


def _read_listed_splits(
    val_list: Path, images: Sequence[LabeledImage], image_dir: Path
) -> dict[int, bool]:
    """Return whether each image that an existing ``val_list`` has is in val, by its index."""
    if not val_list.exists():
        return {}
    if (entries := read_val_list(val_list)) is None:
        raise UsageError(f"{val_list} exists, and is not a val list. Name another config with -o")
    matches = match_images(entries, image_dir, [image.name for image in images])
    return {
        index: match.entry.is_val
        for index, image in enumerate(images)
        if (match := matches.get(image.name)) and match.is_same_image
    }


def _describe_split(
    scenes: list[Scene], images: Sequence[LabeledImage], val: set[int]
) -> list[str]:
    notes = []
    related = [[index for group in scene for index in group.indices] for scene in scenes]
    divided = [indices for indices in related if len({index in val for index in indices}) > 1]
    intact = [x for x in related if len(x) > 1 and len({index in val for index in x}) == 1]
    if intact:
        notes.append(
            f"{sum(map(len, intact))} images are copies or video frames, in {len(intact)} "
            "group(s). Each group is in one split"
        )
    if divided:
        notes.append(
            f"{len(divided)} scene(s), such as that of {images[divided[0][0]].name}, have frames "
            "in both splits, so metrics on new scenes will be lower. To measure those, name other "
            "recordings with --val-images and --val-labels"
        )
    if missing := _get_classes(images, set(range(len(images)))) - _get_classes(images, val):
        notes.append(f"no val image has the classes {format_truncated_list(sorted(missing))}")
    return notes


def _extend_known_split(
    scenes: list[Scene], images: Sequence[LabeledImage], known: dict[int, bool]
) -> set[int] | None:
    """Return val images that keep the ``known`` ones in their split, or None if too few remain."""
    with suppress(UsageError):
        val = _choose_val_images([_pin_scene(scene, known) for scene in scenes], images)
        if MIN_VAL_FRACTION <= len(val) / len(images) <= MAX_VAL_FRACTION:
            return val
    return None


def choose_val_split(
    images: Sequence[LabeledImage],
    image_dir: Path,
    val_list: Path,
    known_splits: Mapping[str, bool] | None = None,
) -> ValSplit:
    """Hold out about a fifth of ``images``, which are in ``image_dir``.

    Args:
        images: All labeled images.
        image_dir: The directory that their names are relative to.
        val_list: Where the split will be saved. If that list exists, its images keep their split.
        known_splits: Whether each image of an earlier run was in val, by checksum. Without a list,
            these keep their split if that leaves a usable one.
    """
    notes = [f"the dataset has no val split, so one was made. It is listed in {val_list}"]
    listed = _read_listed_splits(val_list, images, image_dir)
    fingerprints = compute_fingerprints([image.path for image in images])
    scenes = _find_scenes(images, fingerprints)
    pinned_scenes = [_pin_scene(scene, listed) for scene in scenes]
    kept_count = sum(len(g.indices) for scene in pinned_scenes for g in scene if g.pinned_val)
    if 2 * kept_count >= sum(listed.values()):
        scenes = pinned_scenes
    else:
        notes.append("most of its earlier val images had a copy in train, so it was replaced")
    val = None
    if known_splits and not listed:
        checksums = enumerate(fingerprints.checksums)
        known = {i: known_splits[checksum] for i, checksum in checksums if checksum in known_splits}
        val = _extend_known_split(scenes, images, known)
    val = val or _choose_val_images(scenes, images)
    entries = [
        ValListEntry(
            image.name, i in val, fingerprints.checksums[i], fingerprints.perceptual_hashes[i]
        )
        for i, image in enumerate(images)
    ]
    entries.sort(key=lambda entry: entry.name)
    return ValSplit(tuple(entries), (*notes, *_describe_split(scenes, images, val)))
