"""`frcnn train`."""

import argparse
import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from frcnn.cli import options
from frcnn.config import PRESETS, Config, merged, parse_setting, read_settings

if TYPE_CHECKING:
    from frcnn.data import Dataset

log = logging.getLogger(__name__)

_TRAIN_OPTIONS = ("epochs", "steps", "batch_size", "patience", "seed", "backbone")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, options.path
    options.add_data(parser)
    add("--out", type=path, required=True, metavar="DIR", help="the run's folder")
    add("--preset", choices=PRESETS, help="default: one that suits the device")
    add("--config", type=path, metavar="FILE", help="TOML, laid over its preset or r50-fpn")
    options.add_settings(parser)
    length = parser.add_mutually_exclusive_group().add_argument
    length("--epochs", type=int, metavar="N", help="the run's length (default: to suit the data)")
    length("--steps", type=int, metavar="N", help="the same in steps")
    add("--batch", type=int, metavar="N", dest="batch_size", help="pictures a step, on each rank")
    add(
        "--size",
        nargs="+",
        help="the pictures' longer side, or HEIGHTxWIDTH (default: to suit the data)",
    )
    add("--patience", type=int, metavar="N", help="stop after N validations without a better AP")
    add("--seed", type=int, metavar="N", help="of weights, data order and sampling (default: 0)")
    add("--backbone", metavar="SOURCE", help="detr, imagenet, random, or a weights file")
    add("--init", metavar="FILE", help="fine-tune this checkpoint, or coco: torchvision's detector")
    add("--resume", action="store_true", help="go on with the run in --out")
    add("--val-data", type=path, metavar="PATH", help="to score on (default: the val split)")
    add("--val-images", type=path, metavar="DIR", help="the pictures of --val-data")
    add(
        "--hold-out",
        type=float,
        default=0.2,
        metavar="FRACTION",
        help="of the pictures, to score on if there is no val split (default: 0.2)",
    )
    add("--no-eval", action="store_true", help="do not score the detector")
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from frcnn.checkpoint import Checkpoint
    from frcnn.training.choosing import starting_config
    from frcnn.training.folder import RunFolder
    from frcnn.training.loop import train
    from frcnn.training.run import load_start

    settings = _settings(args)
    group, folder = options.join_group(args), RunFolder(args.out)
    if group.leads and not args.resume:
        folder.require_free()
    newest = folder.newest_checkpoint() if args.resume else None
    start = Checkpoint.load(newest) if newest else None
    if args.init and not newest:
        start = load_start(args.init)
    if args.config and not start:  # A file means the same on every device.
        settings.setdefault("preset", Config().preset)
    # A wrong setting shows here, before the data is read.
    config = (
        start.config.updated(settings) if start and newest else starting_config(settings, start)
    )
    if args.size and config.data.resize == "shorter_side":  # which has no height and width
        settings = merged(settings, {"data": {"resize": "fit"}})
        log.info('for --size, data.resize is "fit" in place of "shorter_side"')

    dataset = options.open_data(args, "train")
    # Label numbers must stay as the weights know them. A resumed run also keeps its choice.
    if start and (
        set(start.classes) == set(dataset.classes)
        or (newest and not args.classes and set(start.classes) < set(dataset.classes))
    ):
        dataset = dataset.with_classes(start.classes)
    dataset.require_objects()
    marks = start.progress.get("held_out", ()) if start else ()
    seen_whole = start and start.progress.get("data") == dataset.fingerprint()
    dataset, validation = _parts(args, dataset, config, marks, resumed=bool(newest))
    if seen_whole and dataset.held_out:
        log.warning("%s was trained on those too, so their scores will be too high", args.init)

    init, start = None if newest else start, None
    if args.resume and not newest and group.leads:
        print(f"{args.out} holds no checkpoint, so training starts from the first step")
    train(
        dataset,
        settings,
        args.out,
        validation=validation,
        resume=args.resume,
        init=init,
        group=group,
    )
    return 0


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    """All that the user has set: the file's settings, under --set, under the other options."""
    train = {key: getattr(args, key) for key in _TRAIN_OPTIONS if getattr(args, key) is not None}
    if train.get("steps", 1) < 1:
        raise ValueError(f"--steps must be at least 1, not {args.steps}")
    layers = [read_settings(args.config) if args.config else {}, *map(parse_setting, args.set)]
    layers.append({"train": train | ({"steps": 0} if "epochs" in train else {})})
    if args.size:
        layers.append({"data": _size(" ".join(args.size))})
    return merged(*layers, {"preset": args.preset} if args.preset else {})


def _size(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"(\d+)(?:[ xX,\u00d7]+(\d+))?", text.strip())):
        raise ValueError(f"--size must be such as 640, or 480x640 for height and width, not {text}")
    if match[2]:
        return {"size": (int(match[1]), int(match[2]))}
    return {"size": (int(match[1]),) * 2, "resize": "fit"}


def _parts(
    args: argparse.Namespace,
    dataset: "Dataset",
    config: Config,
    marks: Sequence[str],
    *,
    resumed: bool,
) -> tuple["Dataset", "Dataset | None"]:
    """What to train and to score on. `marks` are what the starting checkpoint's run held out.

    Both are opened before training starts, so that a fault in either costs no time.
    """
    from frcnn.data import holdout
    from frcnn.data.layouts import Export
    from frcnn.evaluation.running import scorable

    has_own = not args.no_eval and (args.val_data or Export(args.data, args.images).validation())
    wanted = not (args.no_eval or has_own) and args.hold_out
    # Weights that go on learning have seen every picture but those held out before.
    parts = holdout.divide(dataset, marks) if marks and (resumed or wanted) else None
    if wanted and not parts and not resumed:
        parts = holdout.divide(dataset, holdout.choose(dataset, args.hold_out, config.train.seed))
    validation = None
    if parts:
        total, (dataset, validation) = len(dataset.samples), parts
        log.info("holding out %d of the %d pictures to score on", len(validation.samples), total)
    if args.no_eval:
        return dataset, None
    if has_own:
        place = {"data": args.val_data or args.data, "images": args.val_images or args.images}
        validation = options.open_data(args, "val", **place)
    if not validation:
        log.info("with no val split, --val-data or held-out part, the detector will not be scored")
        return dataset, None
    return dataset, scorable(validation, dataset.classes)
