"""`frcnn convert`."""

import argparse

from frcnn.cli import options
from frcnn.config import Config, parse_setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, options.path
    add("file", type=path, metavar="FILE", help="a state dict, a MindSpore .ckpt, or .safetensors")
    add("--from", dest="source", required=True, choices=("torchvision", "mindspore"))
    add("--out", type=path, required=True, metavar="FILE.ckpt", help="the checkpoint to write")
    add(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="in the order of the labels, without the background "
        "(default: COCO's for 80 or 90 classes, otherwise numbers)",
    )
    add("--overwrite", action="store_true", help="replace an earlier output")
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    from frcnn.checkpoint import SIGNATURE, Checkpoint
    from frcnn.files import require_replaceable
    from frcnn.models import FasterRCNN, convert, load_state
    from frcnn.models.arrays import read_arrays

    if args.out.exists() and args.file.exists() and args.out.samefile(args.file):
        raise ValueError(f"--out must not be the input file {args.file}")
    require_replaceable(args.out, SIGNATURE, overwrite=args.overwrite)
    arrays = read_arrays(args.file, args.source)
    if args.source == "torchvision":
        model, count, weights = convert.from_torchvision(arrays)
        data = convert.TORCHVISION_DATA
    else:
        model, count, weights = convert.from_mindspore(arrays)
        data = convert.MINDSPORE_DATA
    config = Config(model=model, data=data).updated(*map(parse_setting, args.set))
    if config.model != model:  # The settings must still fit the weights.
        load_state(FasterRCNN(config.model, count, seed=None), weights)
    classes = _checked(args.classes, count) if args.classes else convert.usual_names(count)
    Checkpoint(config, classes, weights).save(args.out)

    shown = ", ".join(classes[:5]) + (", ..." if count > 5 else "")
    print(f"Wrote {args.out}: ResNet-{model.depth} with {count} classes ({shown}).")
    frozen_norms = not any(name.endswith("num_batches_tracked") for name in arrays)
    if args.source == "torchvision" and frozen_norms and config.model.norm_epsilon:
        print(
            'If it was fine-tuned from weights="DEFAULT" or "COCO_V1", convert it with '
            "--set model.norm_epsilon=0: torchvision does not save that value."
        )
    if args.source == "mindspore" and model.depth == 50 and not config.model.stride_first:
        print(
            "This takes the backbone as resnet_v1.5_50. If it is resnet_v1_50, which has the same "
            "parameters, convert it with --set model.stride_first=true."
        )
    return 0


def _checked(names: list[str], count: int) -> tuple[str, ...]:
    if len(names) != count or len(set(names)) != count:
        raise ValueError(
            f"the model has {count} classes besides the background, "
            f"but --classes gives {len(names)} names, {len(set(names))} of them different"
        )
    return tuple(names)
