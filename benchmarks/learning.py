"""How well and how fast a run learns with what it chooses, beside `r18-small` and torchvision.

    python benchmarks/learning.py --data DIR [--steps 300] [--seeds 0 1 2] [--peer-seeds 0]

The last two get ImageNet's ResNet-18, pictures within 256×320, flips and 128 RoIs a picture. All
get batches of 2 and the same threads, and are scored by the same code. Each run has a
process of its own. Its time runs from building the model to the end of the last step, with data
loading and, for frcnn, its checkpoint and plot. torchvision needs the `peers` extra.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from frcnn import kernels
from frcnn.config import preset
from frcnn.data import open_dataset
from frcnn.data.coco import to_xywh
from frcnn.evaluation.results import Results
from frcnn.evaluation.scoring import Scores, score

Run = Callable[[Path, int, int], tuple[Scores, float]]


def run_frcnn(name: str | None, data: Path, steps: int, seed: int) -> tuple[Scores, float]:
    from frcnn.evaluation.running import evaluate
    from frcnn.training.loop import train

    settings = {"train": {"steps": steps, "seed": seed}}
    dataset = open_dataset(data, "train")
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        detector = train(dataset, preset(name).updated(settings) if name else settings, out)
        seconds = time.perf_counter() - start
    outcome = evaluate(detector, open_dataset(data, "val"))
    assert outcome is not None
    return outcome[0], seconds


def run_torchvision(data: Path, steps: int, seed: int) -> tuple[Scores, float]:
    """Rate 0.01, a sixth of the run for warm-up, a tenth of the rate for the last fifth."""
    import torch
    from safetensors.torch import load_file
    from torchvision.models.detection import FasterRCNN
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
    from torchvision.transforms.functional import to_tensor

    dataset = open_dataset(data, "train")
    backbone = hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors")
    torch.set_num_threads(kernels.num_threads())
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    start = time.perf_counter()
    pyramid = resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=3)
    pyramid.body.load_state_dict({k: v for k, v in load_file(backbone).items() if k[:3] != "fc."})
    model = FasterRCNN(
        pyramid, len(dataset.classes) + 1, min_size=256, max_size=320, box_batch_size_per_image=128
    ).to(memory_format=torch.channels_last)
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.SGD(learning, 0.01, momentum=0.9, weight_decay=1e-4, fused=True)
    epochs = 1 + 2 * steps // len(dataset.samples)
    order = np.concatenate([rng.permutation(len(dataset.samples)) for _ in range(epochs)])
    for step in range(steps):
        images, targets = [], []
        for index in order[2 * step : 2 * step + 2]:
            sample = dataset.samples[index].keeping(~dataset.samples[index].crowd)
            image, boxes = to_tensor(dataset.picture(sample)), torch.tensor(sample.boxes).float()
            if rng.random() < 0.5:
                image, boxes[:, [0, 2]] = image.flip(2), sample.width - boxes[:, [2, 0]]
            images.append(image)
            targets.append({"boxes": boxes, "labels": torch.tensor(sample.labels).long()})
        ramp = min(1, 6 * (step + 1) / steps)
        optimiser.param_groups[0]["lr"] = 0.01 * ramp * (0.1 if step >= 0.8 * steps else 1)
        optimiser.zero_grad()
        sum(model(images, targets).values()).backward()
        optimiser.step()
    seconds = time.perf_counter() - start

    validation = open_dataset(data, "val", classes=dataset.classes)
    tables = []
    with torch.inference_mode():
        for position, sample in enumerate(validation.samples):
            [found] = model.eval()([to_tensor(validation.picture(sample))])
            boxes, labels, scores = (found[key].numpy() for key in ("boxes", "labels", "scores"))
            owner = np.full(len(labels), position)
            tables.append(np.column_stack([owner, labels, to_xywh(boxes), scores]))
    return score(Results.from_table(validation, np.concatenate(tables))), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="with train and val splits")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2], help="of the chosen run")
    parser.add_argument("--peer-seeds", type=int, nargs="*", default=[0], help="of the others")
    args = parser.parse_args()

    contestants: dict[str, tuple[Run, list[int]]] = {
        "chosen": (partial(run_frcnn, None), args.seeds),
        "r18-small": (partial(run_frcnn, "r18-small"), args.peer_seeds),
        "torchvision": (run_torchvision, args.peer_seeds),
    }
    means = {}
    print("| | seed | AP | AP50 | AP75 | seconds |\n| --- | --- | --- | --- | --- | --- |")
    for name, (run, seeds) in contestants.items():
        rows = []
        for seed in seeds:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                scores, seconds = process.submit(run, args.data, args.steps, seed).result()
            rows.append((scores.figures["AP"], seconds))
            figures = " | ".join(f"{scores.figures[key]:.3f}" for key in ("AP", "AP50", "AP75"))
            print(f"| {name} | {seed} | {figures} | {seconds:.1f} |", flush=True)
        if rows:
            means[name] = [statistics.mean(column) for column in zip(*rows)]
    for name, (ap, seconds) in means.items():
        print(f"{name}: mean AP {ap:.3f} in {seconds:.0f} s")


if __name__ == "__main__":
    main()
