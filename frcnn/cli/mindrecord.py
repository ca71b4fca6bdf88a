"""`frcnn mindrecord`."""

import argparse

from frcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_data(parser)
    add("--out", type=options.path, required=True, metavar="DIR", help="a new or empty folder")
    add("--split", nargs="+", metavar="NAME", help="default: train, and val if there is one")
    add("--shards", type=int, default=8, metavar="N", help="files for each split (default: 8)")


def run(args: argparse.Namespace) -> int:
    from frcnn.data import open_dataset
    from frcnn.data.layouts import find_split
    from frcnn.data.mindrecord import write_mindrecord
    from frcnn.files import new_folder

    if args.data.is_file():
        splits = args.split or ["train"]
        if len(splits) > 1:
            raise ValueError("one annotation file makes one split")
    else:
        splits = (
            args.split or [s for s in ("train", "val") if find_split(args.data, s)] or ["train"]
        )
    with new_folder(args.out) as folder:
        for split in dict.fromkeys(splits):
            dataset = open_dataset(args.data, split, images=args.images, classes=args.classes)
            write_mindrecord(dataset, folder, split, args.shards)
            print(f"{split}: {len(dataset.samples)} pictures, {dataset.count_objects()} objects")
    return 0
