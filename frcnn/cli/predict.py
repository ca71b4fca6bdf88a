"""`frcnn predict`."""

import argparse

from frcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, options.path
    add("inputs", nargs="+", type=path, metavar="FILE_OR_DIR", help="pictures, videos, folders")
    add("--checkpoint", type=path, required=True, metavar="FILE", help="the detector")
    add("--out", type=path, required=True, metavar="DIR", help="for predictions.json and pictures")
    add("--threshold", type=float, help="the lowest score kept (default: the checkpoint's or 0.5)")
    add("--tile", action="store_true", help="search large pictures at the training scale, in tiles")
    add(
        "--tile-size",
        type=int,
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="implies --tile (default: the size of the training pictures)",
    )
    add("--no-pictures", action="store_true", help="write only the JSON")
    add("--font", type=path, metavar="FILE", help="a TrueType font, for Chinese class names say")
    add("--overwrite", action="store_true", help="replace earlier output")
    options.add_settings(parser)
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from frcnn.inference.files import plan_outputs, predict_files

    plan = plan_outputs(args.inputs, args.out, draw=not args.no_pictures, overwrite=args.overwrite)
    options.use_device(args)
    detector = options.load_detector(args)
    tile = args.tile_size or args.tile
    if faults := predict_files(detector, plan, threshold=args.threshold, font=args.font, tile=tile):
        raise ValueError("\n  ".join([f"{len(faults)} of the files failed:", *faults]))
    return 0
