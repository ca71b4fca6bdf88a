"""The `frcnn` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import gc
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "check": "verify every op on this machine, and time it beside MindSpore's own",
    "run": "run a MindSpore script, unedited, with frcnn's ops in place of MindSpore's",
    "demo": "train, score and draw on generated pictures, with no download",
    "train": "train a detector on labelled pictures",
    "eval": "score a checkpoint or a results file, and show its mistakes",
    "predict": "detect objects in pictures and videos, and write JSON and labelled copies",
    "export": "write a detector as ONNX or MindIR, to run without frcnn",
    "subset": "make a smaller COCO set, by class names and image counts",
    "mindrecord": "write a data set as MindRecord files",
    "convert": "turn torchvision or MindSpore model zoo weights into a checkpoint",
    "build-ascend": "build and install the Ascend operators with CANN, then check them",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib import metadata  # It would be a third of every command's start.

        print("frcnn", metadata.version("frcnn"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="frcnn", description="Faster R-CNN for MindSpore.")
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        module = import_module(f"frcnn.cli.{name.replace('-', '_')}")
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. ValueError and OSError are the user's to fix, and are shown as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    args = _parser().parse_args(argv)
    log, handler = logging.getLogger("frcnn"), logging.StreamHandler(sys.stdout)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            # Phones take 108-megapixel photos. Pillow's error, at 179 megapixels, stays.
            warnings.filterwarnings("ignore", "Image size .* decompression bomb")
            return args.run(args)
    except (ValueError, OSError) as error:
        print(f"frcnn {args.command}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"frcnn {args.command}: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        # The process now ends, and would spend half a second collecting MindSpore's modules. A
        # user's script may need that to close its files.
        if argv is None and args.command != "run":
            gc.freeze()
