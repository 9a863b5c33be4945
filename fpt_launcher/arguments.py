"""Every command's arguments. This imports only the standard library, so that help is instant."""

import sys
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from . import values

CONFIG_HELP = (
    "a config's path, a run's work directory, a built-in config's name, mmdet::PATH or mmseg::PATH"
)
CHECKPOINT_HELP = "a path or URL (default: the best in the work directory, else the latest)"


def _add_cfg_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=values.parse_key_value,
        default=[],
        metavar="KEY=VALUE",
        help='override settings, as in model.neck.with_cp=True or key="[a,b]"',
    )


def _add_data_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-root", metavar="DIR", help="the dataset directory (default: the config's)"
    )
    _add_cfg_options(parser)


def _add_training_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate to the batch size"
    )


def _add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", type=values.parse_device, help="default: cuda if available, else cpu"
    )


def _add_inference_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tta", action="store_true", help="use test-time augmentation: flips and scales"
    )
    parser.add_argument(
        "--no-context", action="store_true", help="disable the context blocks, to see their effect"
    )


def _add_score_threshold(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--score-thr",
        type=values.parse_fraction,
        default=0.3,
        help="the confidence threshold for visualization (default: 0.3)",
    )


def _add_gpus(parser: ArgumentParser, help_text: str) -> None:
    parser.add_argument(
        "--gpus", type=values.parse_positive_int, default=1, metavar="N", help=help_text
    )


def _add_run_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument(
        "--work-dir", help="the directory for logs and checkpoints (default: work_dirs/CONFIG)"
    )
    _add_data_options(parser)
    _add_gpus(parser, "the number of GPUs, one process each; without a GPU, CPU processes")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    # torch.distributed.launch passes this; torchrun sets the variable itself.
    parser.add_argument("--local-rank", "--local_rank", default="0", help=SUPPRESS)


def _add_trained_model_arguments(parser: ArgumentParser, output_name: str) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint", nargs="?", help=CHECKPOINT_HELP)
    parser.add_argument(
        "--work-dir", help="the training run's directory (default: work_dirs/CONFIG)"
    )
    _add_device(parser)
    _add_cfg_options(parser)
    out_dir = Path("work_dirs", output_name)
    parser.add_argument("--out-dir", type=Path, default=out_dir, help=f"default: {out_dir}")
    parser.add_argument("--force", action="store_true", help="overwrite existing outputs")


def _add_dataset_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        help="the label format, such as coco, voc or yolo (default: detected)",
    )
    layout = parser.add_argument_group("other layouts", "absolute paths, or relative to DATA_DIR")
    for split in ("train", "val"):
        layout.add_argument(f"--{split}-images", type=Path, metavar="DIR")
        layout.add_argument(
            f"--{split}-labels", type=Path, metavar="PATH", help="a JSON file or a directory"
        )
    classes = parser.add_argument_group("classes")
    classes.add_argument(
        "--classes",
        type=Path,
        metavar="FILE",
        help="one class name per line, or a data.yaml (default: the one in DATA_DIR)",
    )
    classes.add_argument(
        "--ignore-values",
        nargs="*",
        type=values.parse_label_value,
        metavar="VALUE",
        help="the label map values to ignore (default: 255, except in a binary mask)",
    )


def _add_init_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data_dir", nargs="?", type=Path, metavar="DATA_DIR")
    parser.add_argument(
        "--model", metavar="NAME", help="a model from --list (default: the task's best)"
    )
    parser.add_argument(
        "--minutes",
        type=values.parse_positive_float,
        metavar="N",
        help="the time budget on this machine (default: at most 25)",
    )
    parser.add_argument("--list", action="store_true", help="list the models")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("config.py"), help="default: config.py"
    )
    parser.add_argument("--force", action="store_true", help="overwrite an existing config")
    parser.add_argument("--weights", help="the backbone's weights (default: the model hub's)")
    finetuning = parser.add_argument_group("fine-tuning")
    finetuning.add_argument(
        "--from",
        dest="source",
        nargs="+",
        metavar=("MODEL", "CHECKPOINT"),
        help="the trained model to start from: a work directory, or a config and its checkpoint",
    )
    finetuning.add_argument(
        "--neck",
        choices=("latent-fpt", "fpt"),
        help="replace that model's FPN, without changing its initial outputs",
    )
    _add_dataset_arguments(parser)


def _add_train_arguments(parser: ArgumentParser) -> None:
    _add_run_arguments(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="resume from this checkpoint (default: the latest in the work directory)",
    )
    _add_training_flags(parser)


def _add_test_arguments(parser: ArgumentParser) -> None:
    _add_run_arguments(parser)
    parser.add_argument("checkpoint", nargs="?", help=CHECKPOINT_HELP)
    _add_inference_flags(parser)
    parser.add_argument("--show-dir", help="the directory for a visualization of each prediction")
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DATA_DIR",
        help="evaluate on all the labeled images of this directory, in any format that init reads",
    )
    _add_dataset_arguments(parser)


def _add_predict_arguments(parser: ArgumentParser) -> None:
    _add_trained_model_arguments(parser, "predictions")
    _add_inference_flags(parser)
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="input", help="an image, a video or a directory"
    )
    _add_score_threshold(parser)


def _add_export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help=CONFIG_HELP)
    parser.add_argument("checkpoint", nargs="?", help=CHECKPOINT_HELP)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--work-dir", help="the training run's directory (default: work_dirs/CONFIG)"
    )
    _add_cfg_options(parser)
    parser.add_argument("--force", action="store_true", help="overwrite an existing file")


def _add_explain_arguments(parser: ArgumentParser) -> None:
    _add_trained_model_arguments(parser, "explanations")
    parser.add_argument("image", type=Path)
    parser.add_argument(
        "--point",
        nargs=2,
        type=int,
        required=True,
        metavar=("X", "Y"),
        help="a pixel, from the image's top left corner",
    )
    parser.add_argument("--format", choices=["png", "pdf", "svg"], default="png")
    _add_score_threshold(parser)


def _add_compare_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("configs", nargs="+", metavar="config", help=CONFIG_HELP)
    parser.add_argument(
        "--seeds", type=values.parse_positive_int, default=3, metavar="N", help="default: 3"
    )
    parser.add_argument(
        "--work-dir",
        dest="out_dir",
        type=Path,
        default=Path("work_dirs/compare"),
        metavar="DIR",
        help="the directory for the runs, the tables and the plot (default: work_dirs/compare)",
    )
    parser.add_argument(
        "--metrics", nargs="+", metavar="NAME", help="the table's metrics (default: mIoU, mAP)"
    )
    _add_gpus(parser, "run N trials at a time, one on each GPU")
    _add_training_flags(parser)
    _add_data_options(parser)


def _add_cost_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("configs", nargs="+", metavar="config", help=CONFIG_HELP)
    parser.add_argument(
        "--shape",
        nargs=2,
        type=values.parse_positive_int,
        metavar=("HEIGHT", "WIDTH"),
        help="the input size (default: each config's test size)",
    )
    _add_device(parser)
    _add_cfg_options(parser)


def _add_demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/demo"))
    parser.add_argument(
        "--steps", type=values.parse_positive_int, help="training steps for each model"
    )


def _add_install_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only list the packages to add")


# Each command's summary, and the function that adds its arguments.
COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None] | None]] = {
    "init": ("generate a config for a directory of labeled images", _add_init_arguments),
    "train": ("train a detection or segmentation model", _add_train_arguments),
    "test": ("evaluate a checkpoint or an ONNX file on the test split", _add_test_arguments),
    "predict": (
        "run inference on images and videos, and save the drawings and the results",
        _add_predict_arguments,
    ),
    "export": ("write a whole model as one verified ONNX file", _add_export_arguments),
    "explain": (
        "visualize the attention of one pixel, and the effect of the context blocks",
        _add_explain_arguments,
    ),
    "compare": (
        "train and evaluate configs with several seeds, and tabulate accuracy and cost",
        _add_compare_arguments,
    ),
    "cost": ("measure the parameters, MACs, latency and memory of models", _add_cost_arguments),
    "demo": ("train and evaluate five tiny models on synthetic data", _add_demo_arguments),
    "install": ("install the missing dependencies, and replace none", _add_install_arguments),
    "doctor": ("print the versions, device and backends, and a hint for each error", None),
}


class _VersionAction(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        # importlib.metadata takes longer to import than all the rest of the launcher.
        from .distributions import get_installed_versions

        version = get_installed_versions("fpt_plugin").get("fpt-plugin", "(not installed)")
        print(f"fpt-plugin {version}")
        parser.exit()


def parse_args(argv: Sequence[str] | None = None) -> Namespace:
    """Parse ``argv``, by default ``sys.argv[1:]``. The result's ``command`` names the command."""
    parser = ArgumentParser(
        prog="fpt", description="FPT, LatentGNN and LatentFPT for MMDetection and MMSegmentation."
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    subparsers = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
    for name, (summary, add_arguments) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if add_arguments is not None:
            add_arguments(subparser)
    command, *arguments = (sys.argv[1:] if argv is None else argv) or [""]
    if command not in COMMANDS:
        return parser.parse_args(argv)
    # Intermixed parsing lets the optional checkpoint follow an option.
    subparser = subparsers.choices[command]
    args = subparser.parse_intermixed_args(arguments, Namespace(command=command))
    if command == "init" and not args.list and args.data_dir is None:
        hint = ", before --from" if args.source else ""
        subparser.error(f"the following arguments are required: DATA_DIR{hint}")
    if command == "init" and len(args.source or ()) > 2:
        subparser.error("--from takes a work directory, or a config and one checkpoint")
    if command == "test" and args.show_dir is not None and args.gpus > 1:
        subparser.error("--show-dir needs --gpus 1: only rank 0 draws, and only its own images")
    return args
