"""`frcnn run`."""

import argparse
import os
import runpy
import sys
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import frcnn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-layers", action="store_true", help="keep MindSpore's own Conv2d and Dense"
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file that uses MindSpore")
    parser.add_argument("arguments", metavar="ARGS", nargs=argparse.REMAINDER, help="the script's")


def run(args: argparse.Namespace) -> int:
    if not Path(args.script).is_file():
        raise FileNotFoundError(f"there is no script {args.script}")
    layers = not args.no_layers
    # A new interpreter, so that the script has Python's own errors, logging and warnings.
    start = f"import sys; del sys.path[0]; from {__name__} import start; start({layers})"
    os.execv(sys.executable, [sys.executable, "-c", start, args.script, *args.arguments])


class _PatchOnImport(MetaPathFinder):
    """Waits for the script's own import, as scripts set MindSpore's variables before that."""

    def __init__(self, layers: bool) -> None:
        self.layers = layers

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != "mindspore":
            return None
        others = [finder for finder in sys.meta_path if finder is not self]
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_patch(module: ModuleType) -> None:
                load(module)
                frcnn.patch(layers=self.layers)

            spec.loader.exec_module = load_and_patch
        return spec


def start(layers: bool) -> None:
    """Runs `sys.argv[1:]` as Python would."""
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    sys.meta_path.insert(0, _PatchOnImport(layers))
    runpy.run_path(sys.argv[0], run_name="__main__")
