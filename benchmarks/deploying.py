"""Our ONNX export beside torchvision's, on the same weights, in ONNX Runtime and OpenVINO.

    python benchmarks/deploying.py [--cases r18-predict ...] [--repeats N]

Needs the `peers` extra, and downloads ImageNet weights. Times are CPU seconds on one thread, the
least of the repeats, which take turns. Neither file resizes the picture.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from detector import CASES, exports, mostly_match, prepare_and_check, require, twin
from harness import peers

from frcnn import kernels

RUNTIMES = {
    "ONNX Runtime": peers.onnxruntime,
    "OpenVINO": lambda model, inputs: peers.openvino(model, list(inputs.values())),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    cases = [name for name, case in CASES.items() if not case.train]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    kernels.set_num_threads(1)
    for name in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            prepare_and_check(CASES[name], Path(folder), [])
            files = exports(CASES[name], Path(folder))
        for runtime, start in RUNTIMES.items():
            ours, theirs = entries = [start(*file) for file in files]
            found, expected = ours.run(), theirs.run()
            alone = twin.unmatched(
                [found[i][0] for i in range(3)], [expected[i] for i in (0, 2, 1)]
            )
            require(mostly_match(alone, len(found[0][0]) + len(expected[0])))
            times = np.zeros((args.repeats, 2))
            for repeat, side in np.ndindex(times.shape):
                began = time.process_time()
                entries[side].run()
                times[repeat, side] = time.process_time() - began
            seconds = "frcnn {:.3f} s, torchvision {:.3f} s".format(*times.min(0))
            print(f"{name}, {runtime}: {seconds}", flush=True)


if __name__ == "__main__":
    main()
