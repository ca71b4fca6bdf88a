"""`frcnn demo`."""

import argparse
import itertools
from pathlib import Path

from frcnn.cli import options
from frcnn.config import preset

_SIZE = (240, 320)
_TRAIN_PICTURES, _VAL_PICTURES, _DRAWN = 1000, 100, 12
_STEPS = 400

# A narrow ResNet-18 that learns from random weights.
CONFIG = preset("r18-small").updated(
    {
        "model": {
            "width": 16,
            "frozen_stages": 0,
            "pyramid_channels": 64,
            "head_channels": 256,
            "roi_samples": 64,
            "roi_max_positive": 32,
            "train_pre_nms": 500,
            "train_proposals": 200,
            "test_pre_nms": 500,
            "test_proposals": 200,
        },
        "data": {"size": (128, 160)},
        "train": {"backbone": "random", "steps": _STEPS, "batch_size": 4},
    }
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=options.path, metavar="DIR", help="a new folder (default: runs/demo)")
    add("--steps", type=int, default=_STEPS, metavar="N", help=f"to train (default: {_STEPS})")
    add("--seed", type=int, default=0, metavar="N", help="of pictures and training (default: 0)")
    options.add_device(parser)


def _unused_folder() -> Path:
    names = (f"demo-{number}" if number > 1 else "demo" for number in itertools.count(1))
    return next(path for name in names if not (path := Path("runs", name)).exists())


def run(args: argparse.Namespace) -> int:
    from frcnn.data import open_dataset
    from frcnn.data.shapes import write_shapes
    from frcnn.files import require_unused
    from frcnn.inference.files import plan_outputs, predict_files
    from frcnn.training.loop import train

    options.use_device(args)
    config = CONFIG.updated({"train": {"steps": args.steps, "seed": args.seed}})
    out = args.out or _unused_folder()
    require_unused(out)
    data, drawn = out / "data", out / "pictures"
    print(f"generating pictures of shapes in {data}")
    write_shapes(data, "train", _TRAIN_PICTURES, _SIZE, 2 * args.seed)
    write_shapes(data, "val", _VAL_PICTURES, _SIZE, 2 * args.seed + 1)
    detector = train(open_dataset(data, "train"), config, out, validation=open_dataset(data, "val"))
    held_out = sorted((data / "val").iterdir())[:_DRAWN]
    predict_files(detector, plan_outputs(held_out, drawn))
    return 0
