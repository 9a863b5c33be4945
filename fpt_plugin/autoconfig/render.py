"""The text of a generated config."""

from typing import Any

from ..config.load import load_config
from ..config.serialize import format_assignments, format_value
from .catalog import ModelSpec

# What precedes the assignment that starts a section.
SECTION_HEADERS = {
    "data_root": "\n# Edit these here, or set them in a child config or with --cfg-options.\n",
    "model": "\n",
    "test_pipeline": "\n",
    "optim_wrapper": "\n",
    "load_from": "\n# The initial weights. If the project moves, keep them beside the config.\n",
}
COMMENTS = {"scale": "  # The long side and the short one.", "crop_size": "  # Height and width."}


def _compute_overrides(base: Any, target: Any) -> Any:
    """Return what a child config must assign for mmengine to merge ``base`` into ``target``."""
    if not isinstance(target, dict) or not isinstance(base, dict):
        return target
    if base.keys() - target.keys() - {"_scope_"}:
        return dict(_delete_=True, **target)
    overrides = {
        key: _compute_overrides(base.get(key), value)
        for key, value in target.items()
        if key != "_scope_" and (key not in base or base[key] != value)
    }
    return {key: value for key, value in overrides.items() if value != {}}


def render_config(config: dict[str, Any], model: ModelSpec) -> str:
    """Return the source of ``config``, which states only how ``model`` differs from its base."""
    base_model = model.base_config and load_config(model.base_config).to_dict()["model"]
    values = config | {"model": _compute_overrides(base_model, config["model"])}
    lines = [
        SECTION_HEADERS.get(name, "") + format_assignments(**{name: value}) + COMMENTS.get(name, "")
        for name, value in values.items()
    ]
    # A source's name is that of a user's file, which may have any character.
    title = model.name if model.base else f"Fine-tuning of {format_value(model.name)}"
    return "\n".join([f"# {title}, from fpt init.", *lines, ""])
