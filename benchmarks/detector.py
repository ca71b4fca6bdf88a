"""The whole detector beside torchvision and OpenVINO, on the same weights.

    python benchmarks/detector.py [--cases r50-predict ...] [--pictures DIR] [--repeats N]

Needs the `peers` extra, and downloads ImageNet weights. Each contestant has a process of its own,
and the peers have the tuned allocator. A first result is checked, and then each peer takes turns
with frcnn in the like precision, so that both meet the same load. Memory and the time to start are
from further processes, with the default allocator. Prints docs/model.md's tables.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, redirect_stdout
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from harness import settings

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import torchvision_twin as twin

CLASSES = 80
RATE = 1e-6  # Every step does the same work, and the weights stay what they were.


class Case(NamedTuple):
    depth: int
    size: tuple[int, int]
    train: bool
    rois: int = 512

    def title(self) -> str:
        height, width = self.size
        job = (
            f"a step on two of {height}×{width}" if self.train else f"a picture of {height}×{width}"
        )
        return f"ResNet-{self.depth}, {job}"


CASES = {
    "r50-predict": Case(50, (768, 1280), False),
    "r50-train": Case(50, (768, 1280), True),
    "r18-predict": Case(18, (256, 320), False),
    "r18-train": Case(18, (256, 320), True, 128),
}
OURS = "frcnn float32"
#: For prediction and for training: each form of frcnn, with the peers that it takes turns with.
RACES = {
    False: {
        OURS: ("torchvision float32", "OpenVINO float32"),
        "frcnn fast": ("torchvision autocast", "OpenVINO default", "OpenVINO int8"),
    },
    True: {OURS: ("torchvision float32",), "frcnn bfloat16": ("torchvision autocast",)},
}
Job = Callable[[], Any]  # gives boxes, scores and labels, or the sum of the losses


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


def our_job(case: Case, folder: Path, precision: str) -> Job:
    from dataclasses import replace

    from frcnn import Detector
    from frcnn.checkpoint import Checkpoint

    checkpoint = Checkpoint.load(folder / "ours.ckpt")
    config = checkpoint.config.updated({"model": {"precision": precision}})
    detector = Detector.from_checkpoint(replace(checkpoint, config=config))
    arrays = batch(case.size)
    if not case.train:
        columns = attrgetter("boxes", "scores", "labels")
        return lambda: columns(detector.predict(arrays[0][0])[0])

    from frcnn.data.loader import Batch
    from frcnn.training.step import Trainer

    trainer = Trainer(detector.model, config)
    return lambda: trainer.step(Batch(*arrays, np.int32([0, 0])), RATE).losses.sum()


def torchvision_job(case: Case, folder: Path, precision: str) -> Job:
    import torch

    torch.set_num_threads(int(os.environ["FRCNN_NUM_THREADS"]))
    with torch.device("meta"):  # No time goes into weights that are about to be replaced.
        model = twin.build(case.depth, CLASSES, rois=case.rois, resize=case.size)
    model.load_state_dict(torch.load(folder / "theirs.pth", weights_only=True), assign=True)
    generator = model.rpn.anchor_generator
    generator.cell_anchors = type(generator)(generator.sizes, generator.aspect_ratios).cell_anchors
    model.to(memory_format=torch.channels_last)
    images, _, boxes, labels = batch(case.size)
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast")
    if not case.train:
        return autocast(lambda: twin.detect(model, images[0]))

    trainable = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trainable, RATE, momentum=0.9, weight_decay=1e-4, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        with autocast:
            losses = model(list(map(twin.as_tensor, images)), twin.as_targets(boxes, labels))
        (total := sum(losses.values())).backward()
        optimizer.step()
        return total.item()

    return step


def openvino_job(case: Case, folder: Path, precision: str) -> Job:
    from harness import openvino_detector

    return openvino_detector.job(folder, precision)


LIBRARIES = {
    "frcnn": ("mindspore", our_job),
    "torchvision": ("torchvision", torchvision_job),
    "OpenVINO": ("harness.openvino_detector", openvino_job),
}


def serve(contestant: str, case: Case, folder: Path) -> None:
    """Runs the job once for each line of input. Answers with its time, result and peak memory."""

    def peak() -> float:
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    library, precision = contestant.split()
    module, make_job = LIBRARIES[library]
    __import__(module)
    imported = peak()
    job = make_job(case, folder, precision)
    for _ in sys.stdin:
        start = time.perf_counter()
        result = job()
        answer = [time.perf_counter() - start, result, peak(), peak() - imported]
        print(json.dumps(answer, default=lambda array: array.tolist()), flush=True)


class Worker:
    """A contestant in a process of its own."""

    def __init__(self, contestant: str, name: str, folder: Path, *, tuned: bool) -> None:
        from frcnn import kernels

        threads = {"FRCNN_NUM_THREADS": str(kernels.num_threads())}
        start = time.perf_counter()
        self.contestant = contestant
        self.agrees = True
        self.times: list[float] = []
        self.ratio: float | None = None  # over frcnn's time in the same turns
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", contestant, name, str(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=settings.environment(False, tuned_allocator=tuned) | threads,
        )
        self.turn()
        self.first, self.times = time.perf_counter() - start, []

    def turn(self) -> None:
        print(file=self.process.stdin, flush=True)
        seconds, self.result, self.peak, self.growth = json.loads(self.process.stdout.readline())
        self.times.append(seconds)

    def check(self, expected: Any) -> None:
        """Against frcnn in float32. The heads are random, so rounding reorders many near ties."""
        if isinstance(expected, float):  # Each library draws its own samples.
            share = min(self.result / expected, expected / self.result)
            finding, least = f"the loss is {self.result:.3f} for {expected:.3f}", 0.8
        else:
            from frcnn import kernels

            (boxes, _, labels), (wanted, _, classes) = self.result, expected
            twins = (kernels.box_iou(wanted, boxes) > 0.7) & np.equal.outer(classes, labels)
            share, least = twins.any(1).mean(), 0.95 if "float32" in self.contestant else 0.5
            finding = f"it finds {share:.0%} of the detections"
        print(f"{self.contestant}: {finding}", flush=True)
        self.agrees = share >= least
        if not self.agrees and ("float32" in self.contestant or "frcnn" in self.contestant):
            raise SystemExit(f"{self.contestant} disagrees, so the times would mean nothing.")

    def close(self) -> None:
        self.process.communicate()


def race(name: str, folder: Path, repeats: int) -> dict[str, Worker]:
    """Meets one peer at a time, which bounds the memory."""
    workers: dict[str, Worker] = {}

    def start(contestant: str) -> Worker:
        tuned = not contestant.startswith("frcnn")
        worker = workers[contestant] = Worker(contestant, name, folder, tuned=tuned)
        if contestant != OURS:
            worker.check(workers[OURS].result)
        return worker

    for champion, peers in RACES[CASES[name].train].items():
        with closing(start(champion)) as ours:
            for contestant in peers:
                with closing(start(contestant)) as peer:
                    for worker in [ours, peer] * repeats:
                        time.sleep(0.1)  # for the other's threads to stop spinning
                        worker.turn()
                peer.ratio = median(peer.times) / median(ours.times[-repeats:])
    return workers


def footprint(contestant: str, name: str, folder: Path) -> tuple[str, str, str]:
    """Peak memory after three calls, its part above the imports, and the time to the first result.

    The tuned allocator gives no memory back, so it would raise a peer's peak.
    """
    with closing(Worker(contestant, name, folder, tuned=False)) as worker:
        worker.turn()
        worker.turn()
    return f"{worker.peak:,.0f}", f"{worker.growth:,.0f}", f"{worker.first:.1f}"


def print_tables(results: dict[str, dict[str, Worker]], footprints: list[list[str]]) -> None:
    from harness.report import table

    def seconds(worker: Worker | None) -> str:
        if worker is None:
            return ""
        ratio = f" ({worker.ratio:.2f}×)" if worker.ratio else ""
        return f"{median(worker.times):.3f}{ratio}{'' if worker.agrees else ', but disagrees'}"

    titles = [CASES[name].title() for name in results]
    contestants = {name: None for workers in results.values() for name in workers}
    rows = [[c, *(seconds(workers.get(c)) for workers in results.values())] for c in contestants]
    print(f"\n{table(['Seconds, median', *titles], rows)}")
    header = ["Peak memory, MB", "Of that, above the imports", "Process start to first result, s"]
    print(table(["frcnn / torchvision, in float32", *header], footprints))


def exports(case: Case, folder: Path) -> list[tuple[bytes, dict[str, np.ndarray]]]:
    """Ours and torchvision's, each with its inputs. Both take any size."""
    import torch

    from frcnn.checkpoint import Checkpoint
    from frcnn.inference.exporting import export

    export(Checkpoint.load(folder / "ours.ckpt"), folder / "ours.onnx")
    theirs = twin.build(case.depth, CLASSES, rois=case.rois, resize=case.size)
    theirs.load_state_dict(torch.load(folder / "theirs.pth"))
    theirs.transform.resize = lambda image, target: (image, target)
    picture = batch(case.size)[0][0]
    planes = twin.as_tensor(picture).contiguous()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"input_names": ["image"], "dynamic_axes": {"image": [1, 2]}}
        path = folder / "theirs.onnx"
        torch.onnx.export(theirs, ([planes],), path, opset_version=16, dynamo=False, **names)
    inputs = {"images": picture[None].astype(np.float32), "image_sizes": np.float32([case.size])}
    return [
        ((folder / "ours.onnx").read_bytes(), inputs),
        (path.read_bytes(), {"image": planes.numpy()}),
    ]


def prepare_openvino(case: Case, folder: Path) -> None:
    from harness import openvino_detector

    openvino_detector.prepare(exports(case, folder), folder)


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
        worst = np.max([*errors.values()])  # Python's own would pass over a NaN.
        print(
            f"Losses differ by {np.abs(losses / their_losses - 1).max():.0e} at most. Of "
            f"{len(errors)} gradients, the median differs by {np.median([*errors.values()]):.0e} "
            f"of its norm and the worst by {worst:.0e}."
        )
        agree = np.allclose(losses, their_losses, 1e-3) and worst < 1e-2
    else:
        total = alone = 0
        for picture in [arrays[0][0], *(np.asarray(read(path)) for path in pictures)]:
            [found], expected = ours.predict(picture), twin.detect(theirs, picture)
            alone += twin.unmatched((found.boxes, found.scores, found.labels), expected)
            total += len(found.boxes) + len(expected[0])
        agree = mostly_match(alone, total)
    require(agree)


def mostly_match(alone: int, total: int) -> bool:
    print(f"Of {total} detections on both sides, {alone} have no match on the other.")
    return alone < 0.02 * total  # Rounding may tip a near tie in NMS.


def require(agreement: bool) -> None:
    if not agreement:
        raise SystemExit("The two models disagree, so their times would mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--pictures", type=Path, help="also compare on the first 20 JPEGs here")
    parser.add_argument(
        "--repeats",
        type=int,
        default=5,
        help="of a picture; a step has half as many, and 0 only compares the results",
    )
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        return serve(args.serve[0], CASES[args.serve[1]], Path(args.serve[2]))
    pictures = sorted(args.pictures.glob("*.jpg"))[:20] if args.pictures else []
    results, footprints = {}, []
    for name in args.cases:
        print(f"\n## {name}\n", flush=True)
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1) as pool:  # which gives its memory back
                pool.submit(prepare_and_check, case, Path(folder), pictures).result()
                if args.repeats and not case.train:
                    pool.submit(prepare_openvino, case, Path(folder)).result()
            if args.repeats:
                repeats = (args.repeats + 1) // 2 if case.train else args.repeats
                results[name] = race(name, Path(folder), repeats)
                sides = (footprint(x, name, Path(folder)) for x in (OURS, "torchvision float32"))
                footprints.append([case.title(), *map(" / ".join, zip(*sides))])
    if results:
        print_tables(results, footprints)


if __name__ == "__main__":
    main()
