"""`frcnn export`."""

import argparse

from frcnn.cli import options
from frcnn.config import parse_setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, options.path
    add("--checkpoint", type=path, required=True, metavar="FILE", help="the detector")
    add("--format", choices=("onnx", "mindir"), help="default: by the name in --out, or onnx")
    add("--out", type=path, required=True, metavar="FILE", help="the file to write")
    add(
        "--size",
        type=int,
        nargs=2,
        metavar=("HEIGHT", "WIDTH"),
        help="of MindIR's input (default: one that holds any resized picture)",
    )
    add("--overwrite", action="store_true", help="replace an earlier export")
    options.add_settings(parser)
    parser.set_defaults(device="CPU")


def run(args: argparse.Namespace) -> int:
    from frcnn.checkpoint import Checkpoint
    from frcnn.inference.detector import configured
    from frcnn.inference.exporting import export

    options.use_device(args)
    checkpoint = configured(Checkpoint.load(args.checkpoint), *map(parse_setting, args.set))
    format = args.format or ("mindir" if args.out.suffix == ".mindir" else "onnx")
    metadata = export(checkpoint, args.out, format, size=args.size, overwrite=args.overwrite)
    metadata["classes"] = f"{len(checkpoint.classes)} names"
    print(f"Wrote {args.out} in the format {format}, with this metadata:")
    for key, value in metadata.items():
        print(f"  {key}: {value}")
    return 0
