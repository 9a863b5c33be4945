"""``python -m benchmarks.zoo``: fills in the costs in configs/*/README.md, and writes metafile.yml.

The counts are ``fpt cost``'s. Where it can, a model runs on meta tensors, so this takes minutes.
"""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
import yaml
from mmengine import Config

from fpt_plugin.analysis.cost import build_empty_samples, count_macs, get_test_shape
from fpt_plugin.config.load import load_config
from fpt_plugin.config.query import get_task
from fpt_plugin.engine.build import build_model
from fpt_plugin.shipped import CONFIG_ROOT
from fpt_plugin.task import Task

CPU = torch.device("cpu")
META = torch.device("meta")
# A row starts with its config, its parameters and its MACs.
ROW = re.compile(r"^\| `(\S+\.py)` \|[^|]*\|[^|]*\|", re.MULTILINE)
FPT = dict(Title="Feature Pyramid Transformer", URL="https://arxiv.org/abs/2007.09451")
LATENT_GNN = dict(
    Title="LatentGNN: Learning Efficient Non-local Relations for Visual Recognition",
    URL="https://arxiv.org/abs/1905.11634",
)
FAMILIES: dict[str, dict] = {
    "fpt": dict(Name="FPT", Paper=FPT),
    "latent_gnn": dict(Name="LatentGNN", Paper=LATENT_GNN),
    "latent_fpt": dict(Name="LatentFPT"),
    "vit": dict(Name="ViTPyramid"),
}
DATASET_NAMES = dict(
    coco="COCO", cityscapes="Cityscapes", ade20k="ADE20K", lip="LIP", scannet="ScanNet"
)
DATASET_NAMES["voc12aug"] = "Pascal VOC 2012 + Aug"
_head_macs: dict[str, int] = {}


def _count_head_macs(cfg: Config, feature_shapes: list[torch.Size], shape: tuple[int, int]) -> int:
    """Proposals need real values, so each distinct head runs once on the CPU."""
    key = str([feature_shapes, cfg.model.rpn_head, cfg.model.roi_head, cfg.model.test_cfg])
    if key not in _head_macs:
        model: Any = build_model(cfg, CPU).eval()
        model.extract_feat = lambda _: [torch.randn(size) for size in feature_shapes]
        _head_macs[key] = count_macs(model, partial(model, None, build_empty_samples(1, shape)))
    return _head_macs[key]


@cache
@torch.no_grad()
def compute_costs(name: str) -> tuple[int, int]:
    """Return a config's parameter count, and its MACs at its test size."""
    cfg = load_config(name)
    shape = get_test_shape(cfg)
    is_point_cloud = get_task(cfg) is Task.POINT_CLOUD_SEGMENTATION
    device = CPU if is_point_cloud else META
    # Built on the CPU, because ViTPyramid checks the values of its normalization.
    model: Any = build_model(cfg, device).eval()
    x = torch.rand(1, *shape) if is_point_cloud else torch.rand(1, 3, *shape, device=device)
    if "roi_head" in cfg.model:
        macs = count_macs(model, partial(model.extract_feat, x))
        macs += _count_head_macs(cfg, [level.shape for level in model.extract_feat(x)], shape)
    else:
        macs = count_macs(model, partial(model, x))
    return sum(parameter.numel() for parameter in model.parameters()), macs


def format_cost_cells(name: str) -> str:
    """Return the first three cells of the README row of the config ``name``."""
    parameters, macs = compute_costs(name)
    return f"| `{name}` | {parameters / 1e6:.2f} | {macs / 1e9:.1f} |"


def _build_metafile_entry(path: Path) -> dict:
    parameters, macs = compute_costs(path.name)
    data = DATASET_NAMES[path.stem.rpartition("_")[2].partition("-")[0]]
    tasks = {
        "faster": ["Object Detection"],
        "mask": ["Object Detection", "Instance Segmentation"],
    }.get(path.stem.partition("-")[0], ["Semantic Segmentation"])
    return {
        "Name": path.stem,
        "In Collection": FAMILIES[path.parent.name]["Name"],
        "Config": f"configs/{path.parent.name}/{path.name}",
        "Metadata": {"Training Data": data, "Parameters": parameters, "FLOPs": macs},
        "Results": [dict(Task=task, Dataset=data, Metrics={}) for task in tasks],
    }


def main() -> None:
    """Rewrite the costs in each family's README, and its metafile."""
    for family, collection in FAMILIES.items():
        readme = CONFIG_ROOT / family / "README.md"
        text = readme.read_text(encoding="utf-8")
        readme.write_text(ROW.sub(lambda row: format_cost_cells(row[1]), text), encoding="utf-8")
        metafile = dict(
            Collections=[dict(collection, README=f"configs/{family}/README.md")],
            Models=[_build_metafile_entry(path) for path in sorted(readme.parent.glob("*.py"))],
        )
        readme.with_name("metafile.yml").write_text(
            "# From python -m benchmarks.zoo. FLOPs are multiply-adds. No model has been trained.\n"
            + yaml.safe_dump(metafile, sort_keys=False, default_flow_style=None, width=120)
        )


if __name__ == "__main__":
    main()
