"""Saving which images a run used, and detecting an evaluation on its training images."""

import json
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ...data.fingerprints import compute_checksums
from ...errors import wrap_errors
from ...utils.output_files import OutputManifest

MANIFEST_NAME = "dataset_manifest.json"
# The key in a checkpoint's meta that replaces the manifest, as in the weights of `fpt init --from`.
KNOWN_SPLITS_KEY = "known_splits"

logger = logging.getLogger(__name__)


def _list_images(loop: Any) -> dict[str, str]:
    """Return the checksum of each image of ``loop``, by its path relative to ``data_root``.

    The result is empty for upstream's dataset classes, whose files need not be local.
    """
    dataset = getattr(getattr(loop, "dataloader", None), "dataset", None)
    if dataset is None or not hasattr(dataset, "subset"):
        return {}
    paths = [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]
    names = [Path(os.path.relpath(path, dataset.data_root or ".")).as_posix() for path in paths]
    return dict(zip(names, compute_checksums(paths), strict=True))


def _get_val_lists(dataset: Any) -> list[Path]:
    image_dir = dataset.data_prefix.get("img") or dataset.data_prefix["img_path"]
    _, automatic = dataset.subset.separate_val_lists(image_dir)
    return automatic.get_list_files(image_dir)


def read_known_splits(checkpoint_path: str, checkpoint: dict) -> dict[str, bool]:
    """Return whether each image of a checkpoint's run was in val and not trained on, by checksum.

    The result is empty if the run saved no manifest.
    """
    if (splits := checkpoint.get("meta", {}).get(KNOWN_SPLITS_KEY)) is not None:
        return splits
    if not (path := Path(checkpoint_path).parent / MANIFEST_NAME).is_file():
        return {}
    with wrap_errors(f"could not read {path}"):
        manifest = json.loads(path.read_text(encoding="utf-8"))
        trained = [*manifest["train"].values(), *manifest["previously_trained"]]
        return dict.fromkeys(manifest["val"].values(), True) | dict.fromkeys(trained, False)


def _warn_of_overlap(evaluated: dict[str, str], trained: frozenset[str]) -> None:
    if overlap := [name for name, checksum in evaluated.items() if checksum in trained]:
        logger.warning(
            "The checkpoint was trained on %d of the %d evaluated images, such as %s, so its "
            "metrics are too high",
            *(len(overlap), len(evaluated), overlap[0]),
        )


class ManifestHook(Hook):
    """Saves each split's images and the val list in the work directory.

    Whenever a checkpoint of that directory is evaluated, resumed or fine-tuned, it warns of
    evaluated images that the checkpoint was trained on.
    """

    # The checksums of the images that the loaded checkpoint was trained on.
    trained_checksums: frozenset[str] = frozenset()

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        """Read which images ``checkpoint`` was trained on."""
        splits = read_known_splits(runner.checkpoint_path, checkpoint)
        self.trained_checksums = frozenset(key for key, is_val in splits.items() if not is_val)

    @master_only
    def before_train(self, runner: Runner) -> None:
        """Write the manifest, and copy the val list of an automatic split."""
        if not (train := _list_images(runner.train_loop)):
            return
        val = _list_images(runner.val_loop)
        trained = self.trained_checksums
        _warn_of_overlap(val, trained)
        manifest = dict(
            train=train, val=val, previously_trained=sorted(trained - {*train.values()})
        )
        work_dir = Path(runner.work_dir)
        outputs = OutputManifest(work_dir)
        with outputs.track_writes(path := work_dir / MANIFEST_NAME):
            path.write_text(json.dumps(manifest, indent=0), encoding="utf-8")
        for val_list in _get_val_lists(runner.train_dataloader.dataset):
            if not val_list.parent.samefile(work_dir):
                with outputs.track_writes(path := work_dir / val_list.name):
                    shutil.copyfile(val_list, path)

    @master_only
    def before_test(self, runner: Runner) -> None:
        """Warn of test images that the checkpoint was trained on."""
        if trained := self.trained_checksums:
            _warn_of_overlap(_list_images(runner.test_loop), trained)
