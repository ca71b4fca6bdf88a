"""`frcnn build-ascend`: builds the Ascend operators, then checks them."""

import argparse
import subprocess
import sys
from pathlib import Path

from frcnn.custom_ops import ascend_build


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cann", type=Path, metavar="DIR", help="CANN's folder (default: $ASCEND_HOME_PATH)"
    )
    parser.add_argument(
        "--no-check", action="store_true", help="only build, as on a machine with no NPU"
    )


def check() -> int:
    """In a new process, because CANN looks for operators only when it starts."""
    return subprocess.call([sys.executable, "-m", "frcnn", "check"])


def run(args: argparse.Namespace) -> int:
    cann = args.cann or ascend_build.find_cann()
    if cann is None:
        raise ValueError("CANN was not found. Source its set_env.sh, or name it with --cann.")
    if not cann.is_dir():
        raise ValueError(f"--cann {cann} is not a folder")
    print(ascend_build.NOTICE)
    print(f"Building with the CANN in {cann}", flush=True)
    print(f"Installed in {ascend_build.build(ascend_build.user_folder(), cann)}", flush=True)
    return 0 if args.no_check else check()
