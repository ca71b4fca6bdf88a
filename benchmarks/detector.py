"""The whole detector beside torchvision's, on the same weights: agreement, time and memory.

    python benchmarks/detector.py [--cases r50-predict ...] [--pictures DIR] [--repeats N]

Needs the `peers` extra, and downloads ImageNet weights. Each contestant has a process of its own,
and takes turns with frcnn, so that both meet the same load on the machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import torchvision_twin as twin

CLASSES = 80
RATE = 1e-6  # Every step does the same work, and the weights stay what they were.


class Case(NamedTuple):
    depth: int
    size: tuple[int, int]
    train: bool
    rois: int = 512


CASES = {
    "r50-predict": Case(50, (768, 1280), False),
    "r50-train": Case(50, (768, 1280), True),
    "r50-predict-800x1067": Case(50, (800, 1067), False),
    "r18-predict": Case(18, (256, 320), False),
    "r18-train": Case(18, (256, 320), True, 128),
}

#: With glibc's defaults, PyTorch spends much of its time faulting in memory that it just freed.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
CONTESTANTS = {
    "frcnn": {},
    "frcnn bfloat16": {},
    "torchvision": {},
    "torchvision, tuned malloc": KEEP_MEMORY,
}


def batch(size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """Two pictures of coloured rectangles, with their sizes, boxes and labels."""
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 0.6, (2, 8, 2)) * size[::-1]
    sides = rng.uniform(0.05, 0.4, (2, 8, 2)) * size[::-1]
    boxes = np.concatenate([corners, corners + sides], 2).astype(np.float32)
    images = rng.integers(0, 64, (2, *size, 3), np.uint8)
    for image, rectangles in zip(images, boxes.astype(int)):
        for x1, y1, x2, y2 in rectangles:
            image[y1:y2, x1:x2] = image[y1:y2, x1:x2] % 64 + rng.integers(0, 192, 3, np.uint8)
    labels = rng.integers(1, CLASSES + 1, (2, 8), np.int32)
    return images, np.float32([size] * 2), boxes, labels


def our_job(case: Case, folder: Path, precision: str) -> Callable[[], Any]:
    from dataclasses import replace

    from frcnn import Detector
    from frcnn.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(folder / "ours.ckpt")
    config = checkpoint.config.updated({"model": {"precision": precision}})
    detector = Detector.from_checkpoint(replace(checkpoint, config=config))
    arrays = batch(case.size)
    if not case.train:
        return lambda: detector.predict(arrays[0][0])

    from frcnn.data.loader import Batch
    from frcnn.training.step import Trainer

    trainer = Trainer(detector.model, config)
    return lambda: trainer.step(Batch(*arrays, np.int32([0, 0])), RATE).losses


def their_job(case: Case, folder: Path) -> Callable[[], Any]:
    import torch

    with torch.device("meta"):  # No time goes into weights that are about to be replaced.
        model = twin.build(case.depth, CLASSES, rois=case.rois, resize=case.size)
    model.load_state_dict(torch.load(folder / "theirs.pth", weights_only=True), assign=True)
    generator = model.rpn.anchor_generator
    generator.cell_anchors = type(generator)(generator.sizes, generator.aspect_ratios).cell_anchors
    model.to(memory_format=torch.channels_last)
    images, _, boxes, labels = batch(case.size)
    if not case.train:
        return lambda: twin.detect(model, images[0])

    trainable = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trainable, RATE, momentum=0.9, weight_decay=1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        losses = model(list(map(twin.as_tensor, images)), twin.as_targets(boxes, labels))
        sum(losses.values()).backward()
        optimizer.step()

    return step


def serve(contestant: str, case: Case, folder: Path) -> None:
    """Runs the job once for each line of input, and answers with its time and the peak memory."""

    def peak() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    ours = contestant.startswith("frcnn")
    __import__("mindspore" if ours else "torchvision")
    imported = peak()
    precision = "bfloat16" if contestant.endswith("bfloat16") else "float32"
    job = our_job(case, folder, precision) if ours else their_job(case, folder)
    for _ in sys.stdin:
        start = time.perf_counter()
        job()
        print(json.dumps([time.perf_counter() - start, peak(), peak() - imported]), flush=True)


class Worker:
    """A contestant in a process of its own."""

    def __init__(self, contestant: str, name: str, folder: Path) -> None:
        start = time.perf_counter()
        self.contestant = contestant
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", contestant, name, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | CONTESTANTS[contestant],
        )
        self.turn()
        self.first = time.perf_counter() - start

    def turn(self) -> float:
        print(file=self.process.stdin, flush=True)
        seconds, self.peak, self.growth = json.loads(self.process.stdout.readline())
        return seconds

    def report(self, seconds: float, ratio: float) -> None:
        print(
            f"| {self.contestant} | {seconds:.3f} | {ratio:.2f} | {self.first:.1f} "
            f"| {self.peak:.0f} | {self.growth:.0f} |",
            flush=True,
        )

    def close(self) -> None:
        self.process.communicate()


def race(name: str, folder: Path, repeats: int) -> None:
    """Meets one rival at a time, which bounds the memory. A ratio is of those same turns."""
    print("\n| | median, s | over frcnn | first result, s | peak, MB | above imports, MB |")
    print("| --- " * 6 + "|")
    champion, *rivals = CONTESTANTS
    all_ours = []
    with closing(Worker(champion, name, folder)) as ours:
        for contestant in rivals:
            with closing(Worker(contestant, name, folder)) as rival:
                times = {ours: [], rival: []}
                for worker in [ours, rival] * repeats:
                    time.sleep(0.2)  # for the other's threads to stop spinning
                    times[worker].append(worker.turn())
            all_ours += times[ours]
            rival.report(median(times[rival]), median(times[rival]) / median(times[ours]))
    ours.report(median(all_ours), 1)


def prepare_and_check(case: Case, folder: Path, pictures: list[Path]) -> None:
    """Writes both libraries' weights, and compares the results that the timings are for."""
    import torch

    from frcnn import Detector, cli
    from frcnn.data.pictures import read

    arrays = batch(case.size)
    theirs = twin.build(case.depth, CLASSES, rois=case.rois, resize=case.size, imagenet=True)
    twin.spread_predictions(theirs, arrays[0][0])
    torch.save(theirs.state_dict(), folder / "theirs.pth")
    command = ["convert", "--from", "torchvision", f"{folder}/theirs.pth"]
    command += ["--out", f"{folder}/ours.ckpt", "--set", f"data.size={list(case.size)}"]
    command += ["--set", f"model.roi_samples={case.rois}"]
    command += ["--set", f"model.roi_max_positive={case.rois // 4}"]
    with redirect_stdout(None):
        if cli.main(command):
            raise SystemExit(1)
    ours = Detector.load(folder / "ours.ckpt")

    if case.train:
        losses, their_losses, errors = twin.compare_gradients(ours.model, theirs, *arrays)
        print(
            f"Losses differ by {np.abs(losses / their_losses - 1).max():.0e} at most. Of "
            f"{len(errors)} gradients, the median differs by {np.median([*errors.values()]):.0e} "
            f"of its norm and the worst by {max(errors.values()):.0e}."
        )
        agree = np.allclose(losses, their_losses, 1e-3) and max(errors.values()) < 1e-2
    else:
        total = alone = 0
        for picture in [arrays[0][0], *(np.asarray(read(path)) for path in pictures)]:
            [found], expected = ours.predict(picture), twin.detect(theirs, picture)
            alone += twin.unmatched((found.boxes, found.scores, found.labels), expected)
            total += len(found.boxes) + len(expected[0])
        print(f"Of {total} detections on both sides, {alone} have no twin on the other.")
        agree = alone < 0.02 * total  # Rounding may tip a near tie in NMS.
    if not agree:
        raise SystemExit("The two models disagree, so their times would mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--pictures", type=Path, help="also compare on the first 20 JPEGs here")
    parser.add_argument("--repeats", type=int, default=5, help="0 only compares the results")
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve[0], CASES[args.serve[1]], Path(args.serve[2]))
    pictures = sorted(args.pictures.glob("*.jpg"))[:20] if args.pictures else []
    for name in args.cases:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # which gives its memory back
                pool.submit(prepare_and_check, CASES[name], Path(folder), pictures).result()
            if args.repeats:
                race(name, Path(folder), args.repeats)


if __name__ == "__main__":
    main()
