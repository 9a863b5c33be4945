"""The ``Config`` subclass that ``load_config`` returns."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config

from .keys import SETTING_NAMES
from .query import SPLITS, iter_datasets
from .serialize import Code, format_assignments


@dataclass(frozen=True)
class IgnoredSetting:
    """A top-level assignment in a user's config file that has no effect.

    Attributes:
        path: The file.
        name: The variable.
        message: The error message, with the key to set instead.
    """

    path: Path
    name: str
    message: str


def _remove_scopes(pipeline: Sequence[dict]) -> list[dict]:
    return [{k: v for k, v in transform.items() if k != "_scope_"} for transform in pipeline]


def _share_test_pipeline(values: dict[str, Any], pipeline: Sequence[dict]) -> dict[str, Any]:
    """Return ``values`` with a ``test_pipeline`` variable, which the datasets refer to by name.

    mmseg's inference API reads that variable, so a dump cannot omit it.
    """
    values = {"test_pipeline": pipeline, **values}
    for split in SPLITS:
        for _, dataset in iter_datasets(values, split):
            # mmengine adds _scope_ to the transforms of an inherited variable, not to its copies.
            if pipeline and _remove_scopes(dataset.get("pipeline", ())) == _remove_scopes(pipeline):
                values["test_pipeline"] = dataset["pipeline"]
                dataset["pipeline"] = Code("test_pipeline")
    return values


class LoadedConfig(Config):
    """A config that records how it was loaded, and that dumps every value exactly.

    Attributes:
        applied_options: The ``options`` that it was loaded with.
        user_paths: The user's files that it was read from, the child before its bases.
        variable_names: The top-level names that only pass a value to other keys.
        loaded_variables: The values of those names when ``load_config`` returned.
        ignored_settings: The assignments in the user's files that have no effect.
        source_work_dir: The work directory that was named in place of a config file, if any.
    """

    applied_options: Mapping[str, Any] = {}
    user_paths: Sequence[Path] = ()
    variable_names: Collection[str] = frozenset(SETTING_NAMES)
    loaded_variables: Mapping[str, Any] | None = None
    ignored_settings: Sequence[IgnoredSetting] = ()
    source_work_dir: str | None = None

    @classmethod
    def from_config(cls, cfg: Config, **attributes: Any) -> "LoadedConfig":
        """Return a deep copy of ``cfg``, with ``attributes`` set on the copy."""
        loaded = cls()
        # Config.__setattr__ would add a key to the config.
        loaded.__dict__.update(vars(copy.deepcopy(cfg)), **attributes)
        return loaded

    def get_variables(self) -> dict[str, Any]:
        """Return a copy of the current value of each of ``variable_names`` that is set."""
        return {k: v for k, v in self.to_dict().items() if k in self.variable_names}

    @property
    def pretty_text(self) -> str:
        """The config as Python source. mmengine's version alters braces, paths and infinities."""
        return format_assignments(**self.to_dict()) + "\n"

    def dump(self, file: str | Path | None = None) -> str | None:
        """Write a self-contained config to ``file``, or return its text if ``file`` is None.

        Variables such as ``learning_rate`` are omitted: their values are already in the keys
        that use them, so editing them in the dumped file would have no effect.
        """
        values = {k: v for k, v in self.to_dict().items() if k not in self.variable_names}
        if not str(file or self.filename or ".py").endswith(".py"):
            return Config(values, cfg_text=self.text or "\n", filename=self.filename).dump(file)
        if "test_pipeline" in self:
            values = _share_test_pipeline(values, self.to_dict()["test_pipeline"])
        text = format_assignments(**values) + "\n"
        if file is None:
            return text
        Path(file).write_text(text, encoding="utf-8")
        return None
