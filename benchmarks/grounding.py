"""``python -m benchmarks.grounding CONFIG``: where the default segmentor's gain comes from.

``CONFIG`` is from ``fpt init``, and has a feature cache. Each variant inherits it, so all have the
same data and loss, and under one seed their common layers start from the same weights. The variants
go to ``fpt compare`` with any other option, and share one cache in the work directory.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

import fpt_launcher
from fpt_plugin.apis import load_config
from fpt_plugin.autoconfig.step_times import measure_step_times
from fpt_plugin.config.serialize import format_assignments

CANDIDATE = "neck-and-logits"
# A variant gets a second run of equal time only if that has this many times the steps.
MIN_STEP_RATIO = 1.1
TIMING_ROUNDS = 3


def build_variants(model: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each variant of the default segmentor's ``model``, by name."""
    plain_head = dict(model["decode_head"], type="FCNHead")
    del plain_head["window"]
    fpn = {key: value for key, value in model["neck"].items() if key not in ("window", "num_nodes")}
    fpn.update(type="FPN", end_level=fpn["end_level"] + 1)  # mmseg's FPN excludes that level.
    return {
        "fpn": dict(model, neck=fpn, decode_head=plain_head),
        "neck": dict(model, decode_head=plain_head),
        "control": dict(model, decode_head=dict(plain_head, type="ConvGuidedFCNHead")),
        CANDIDATE: model,
    }


def get_step_seconds(config: dict[str, Any], path: Path) -> dict[str, float]:
    """Return each variant's time for a step. It is saved in ``path``, so that a rerun resumes."""
    if not path.exists():
        variants = build_variants(config["model"])
        seconds = dict.fromkeys(variants, math.inf)
        # Other load only adds time, so the fastest of several interleaved rounds is the best.
        for name in list(variants) * TIMING_ROUNDS:
            times = measure_step_times(dict(config, model=variants[name]), "mmseg")
            seconds[name] = min(seconds[name], times.train_step)
        path.write_text(json.dumps(seconds, indent=2))
    return json.loads(path.read_text())


def write_configs(config_path: Path, steps: int, work_dir: Path) -> list[Path]:
    """Write each variant's config at ``steps``, and at the candidate's time for them."""
    config = load_config(config_path).to_dict()
    config["custom_imports"]["imports"].append("benchmarks.grounding_parts")
    (work_dir / "configs").mkdir(parents=True, exist_ok=True)
    seconds = get_step_seconds(config, work_dir / "step_seconds.json")
    hooks = [
        dict(type="FeatureCacheHook", directory=str(work_dir.absolute() / "features")),
        dict(type="PairedWeightsHook", reference=config["model"]),
    ]
    paths = []
    for name, model in build_variants(config["model"]).items():
        step_counts = {name: steps}
        if (ratio := seconds[CANDIDATE] / seconds[name]) >= MIN_STEP_RATIO:
            step_counts[f"{name}_equal-time"] = round(ratio * steps)
        for title, step_count in step_counts.items():
            values = dict(
                _base_=str(config_path.absolute()),
                custom_imports=config["custom_imports"],
                steps=step_count,
                model=dict(model, _delete_=True),
                custom_hooks=hooks,
                # Only the final weights are evaluated, by the test loop.
                val_cfg=None,
                val_dataloader=None,
                val_evaluator=None,
                default_hooks=dict(checkpoint=dict(save_best=None, interval=step_count)),
            )
            paths.append(work_dir / "configs" / f"{title}.py")
            paths[-1].write_text(format_assignments(**values) + "\n")
    return paths


def main(arguments: list[str] | None = None) -> int:
    """Run the comparison, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grounding", description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--work-dir", type=Path)
    args, compare_arguments = parser.parse_known_args(arguments)
    work_dir = args.work_dir or Path("work_dirs", f"{args.config.stem}_grounding")
    configs = map(str, write_configs(args.config, args.steps, work_dir))
    return fpt_launcher.main(["compare", *configs, "--work-dir", str(work_dir), *compare_arguments])


if __name__ == "__main__":
    sys.exit(main())
