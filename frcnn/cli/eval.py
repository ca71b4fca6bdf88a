"""`frcnn eval`."""

import argparse
from dataclasses import asdict

from frcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, path = parser.add_argument, options.path
    options.add_data(parser)
    add("--split", default="val", metavar="NAME", help="of the folder --data (default: val)")
    add("--checkpoint", type=path, metavar="FILE", help="the detector to score")
    add(
        "--results",
        type=path,
        metavar="FILE.json",
        help="a COCO results file: written with --checkpoint, scored without",
    )
    add("--scores", type=path, metavar="FILE.json", help="write every figure, and AP50 per picture")
    add("--overwrite", action="store_true", help="replace output files that exist")
    options.add_settings(parser)
    options.add_device(parser)


def run(args: argparse.Namespace) -> int:
    from frcnn.data import open_dataset
    from frcnn.evaluation.results import read_results, write_results
    from frcnn.evaluation.scoring import score
    from frcnn.files import write_json

    if not (args.checkpoint or args.results):
        raise ValueError("give --checkpoint to score a detector, or --results to score a file")
    if args.scores and args.results and args.scores.resolve() == args.results.resolve():
        raise ValueError("--scores and --results must be different files")
    for output in (args.scores, args.checkpoint and args.results):
        if output and output.exists() and output.stat().st_size and not args.overwrite:
            raise ValueError(f"{output} already exists; pass --overwrite to replace it")
    choice = {"images": args.images, "classes": args.classes}

    if args.checkpoint:
        from frcnn.evaluation.running import evaluate

        group = options.join_group(args)
        detector = options.load_detector(args)
        dataset = open_dataset(args.data, args.split, **choice)
        if not (outcome := evaluate(detector, dataset, group)):
            return 0
        scores, results = outcome
        print(scores)
        if args.results:
            write_results(args.results, results)
    else:
        dataset = open_dataset(args.data, args.split, pictures=False, **choice)
        scores = score(read_results(args.results, dataset))
        print(scores)
    if args.scores:
        write_json(args.scores, asdict(scores), indent=1)
    return 0
