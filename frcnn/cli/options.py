"""Options that several commands share."""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from frcnn.config import parse_setting

if TYPE_CHECKING:
    from frcnn.data import Dataset
    from frcnn.distributed import Group
    from frcnn.inference.detector import Detector

log = logging.getLogger(__name__)


def path(text: str) -> Path:
    """Expands "~", which the shell leaves alone in --out=~/run."""
    return Path(text).expanduser()


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=path, required=True, help="a data set's folder, or one annotation file"
    )
    parser.add_argument(
        "--images", type=path, metavar="DIR", help="the pictures, if the layout does not tell"
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="use only these classes")
    parser.add_argument(
        "--crowds-as-objects", action="store_true", help="use boxes flagged iscrowd as objects"
    )
    parser.add_argument(
        "--list-repairs", action="store_true", help="name all that is repaired or set aside"
    )


def choose_detail(args: argparse.Namespace) -> None:
    level = logging.DEBUG if args.list_repairs else logging.NOTSET
    logging.getLogger("frcnn.data.notes").setLevel(level)


def open_data(args: argparse.Namespace, split: str, **changes: Any) -> "Dataset":
    """`open_dataset` with the options of `add_data`, but for `changes`."""
    from frcnn.data import open_dataset

    choose_detail(args)
    given = {key: getattr(args, key) for key in ("data", "images", "classes", "crowds_as_objects")}
    return open_dataset(split=split, **given | changes)


def open_scored(
    args: argparse.Namespace, checkpoint: Path | None, *, pictures: bool = True
) -> "Dataset":
    """The split --split, or as "val" the part of --data that the run of `checkpoint` held out."""
    if args.split == "val" and checkpoint:
        from frcnn.checkpoint import Checkpoint
        from frcnn.data import holdout
        from frcnn.data.layouts import Export

        marks = Checkpoint.load(checkpoint).progress.get("held_out")
        if marks and not (export := Export(args.data, args.images)).validation():
            whole = open_data(args, "train", pictures=pictures)
            if parts := holdout.divide(whole, marks):
                log.info("scoring the %d pictures that training held out", len(parts[1].samples))
                return parts[1]
            if export.require("train") is export.require("val"):
                log.info("scoring all of %s, which lacks the held-out pictures", whole.name)
                return whole
    return open_data(args, args.split, pictures=pictures)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="SECTION.KEY=VALUE",
        help="change one value of the config; may be repeated",
    )


def load_detector(args: argparse.Namespace) -> "Detector":
    """The detector in --checkpoint, with the changes in --set."""
    from frcnn.checkpoint import Checkpoint
    from frcnn.inference.detector import Detector, configured

    checkpoint = Checkpoint.load(args.checkpoint)
    return Detector.from_checkpoint(configured(checkpoint, *map(parse_setting, args.set)))


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("CPU", "GPU", "Ascend"), help="default: MindSpore's")


def use_device(args: argparse.Namespace) -> None:
    import mindspore

    # Once anything has run, MindSpore refuses even the device that it has.
    if args.device not in (None, mindspore.get_current_device().device_target):
        try:
            mindspore.set_device(args.device)
        except RuntimeError:
            raise ValueError(f"MindSpore cannot use a {args.device} device here") from None


def join_group(args: argparse.Namespace) -> "Group":
    """Picks the device, joins msrun's group, and leaves the talking to its leading rank."""
    from frcnn.distributed import Group

    use_device(args)
    group = Group.join()
    if not group.leads:
        logging.getLogger("frcnn").setLevel(logging.ERROR)
    return group
