"""`frcnn check`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(args: argparse.Namespace) -> int:
    from frcnn.check.report import print_report

    return 0 if print_report() else 1
