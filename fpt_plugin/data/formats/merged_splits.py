"""Reading several splits as one, for an evaluation on a whole dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..subset import Subset
from .annotation_set import AnnotationSet, LabelOptions
from .registry import read_annotations


def _merge_annotation_sets(annotation_sets: Sequence[AnnotationSet]) -> AnnotationSet:
    """Return the union of the sets, with new ids, and with categories matched by name."""
    first = annotation_sets[0]
    names = [category["name"] for each in annotation_sets for category in each.categories]
    category_ids = {name: index for index, name in enumerate(dict.fromkeys(names), start=1)}
    images: dict[Path, dict] = {}
    annotations: list[dict] = []
    regions: list[dict] = []
    for each in annotation_sets:
        image_ids = {}
        for image in each.images:
            # A split's directory may contain another split's.
            if (path := each.image_dir.absolute() / image["file_name"]) not in images:
                image_ids[image["id"]] = len(images) + 1
                images[path] = dict(image, id=len(images) + 1, file_name=str(path))
        new_ids = {category["id"]: category_ids[category["name"]] for category in each.categories}
        for annotation in each.annotations:
            if annotation["image_id"] in image_ids:
                ids = dict(
                    id=len(annotations) + 1,
                    image_id=image_ids[annotation["image_id"]],
                    category_id=new_ids[annotation["category_id"]],
                )
                annotations.append(annotation | ids)
        regions += [
            dict(region, image_id=image_ids[region["image_id"]])
            for region in each.regions
            if region["image_id"] in image_ids
        ]
    return replace(
        first,
        images=list(images.values()),
        categories=[dict(id=index, name=name) for name, index in category_ids.items()],
        annotations=annotations,
        regions=regions,
        skipped=sum((Counter(each.skipped) for each in annotation_sets), Counter()),
        label_files={},
        notes=[note for each in annotation_sets for note in each.notes],
    )


def read_merged_annotations(
    label_path: str | Path,
    image_dir: str | Path,
    options: LabelOptions,
    subset: Subset,
    other_splits: Sequence[dict],
) -> AnnotationSet:
    """Return :func:`read_annotations` of one split, merged with ``other_splits`` if there are any.

    Each of those has an ``ann_file``, an ``img_dir`` and a ``subset``. Merging replaces all ids.
    """
    first = read_annotations(label_path, image_dir, options, subset)
    others = [
        read_annotations(x["ann_file"], x["img_dir"], options, Subset.from_config(x["subset"]))
        for x in other_splits
    ]
    return _merge_annotation_sets([first, *others]) if others else first
