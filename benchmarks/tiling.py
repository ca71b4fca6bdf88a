"""AP on a 4096×2560 picture of the demo's shapes at their training scale, with and without tiles.

    frcnn demo --out run && python benchmarks/tiling.py run/last.ckpt

The picture is a mosaic of new scenes. It is scored again with some shapes 2 to 8 times as large.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from frcnn import Detector
from frcnn.data import open_dataset
from frcnn.data.coco import to_xywh
from frcnn.data.shapes import CLASSES, _scene
from frcnn.evaluation.results import Results
from frcnn.evaluation.scoring import score
from frcnn.files import write_json

WIDTH, HEIGHT = 4096, 2560
SCENE = (256, 341)  # about the demo's, and out of step with the tiles
#: x, y and magnification of each enlarged scene, in scenes.
ENLARGED = ((0, 0, 8), (8, 0, 4), (8, 4, 4), *((x, 8, 2) for x in range(0, 12, 2)))


def write_mosaic(root: Path, places: list[tuple[int, int, int]]) -> Path:
    picture, rng, boxes = Image.new("RGB", (WIDTH, HEIGHT)), np.random.default_rng(7), []
    for column, row, factor in places:
        scene, objects = _scene((SCENE[0] * factor, SCENE[1] * factor), rng)
        left, top = column * SCENE[1], row * SCENE[0]
        picture.paste(scene, (left, top))
        boxes += [(label, [x + left, y + top, *sides]) for label, (x, y, *sides) in objects]
    (root / "val").mkdir()
    picture.save(root / "val" / "a.jpg", quality=92)
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": WIDTH, "height": HEIGHT}],
        "annotations": [
            {"id": k, "image_id": 1, "category_id": label, "bbox": box}
            for k, (label, box) in enumerate(boxes, 1)
        ],
        "categories": [{"id": k, "name": name} for k, name in enumerate(CLASSES, 1)],
    }
    write_json(root / "annotations" / "val.json", document)
    return root / "val" / "a.jpg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    detector = Detector.load(parser.parse_args().checkpoint)
    usual = [(x, y, 1) for y in range(10) for x in range(12)]
    for name, places in (("training scale", usual), ("2 to 8 times as large", list(ENLARGED))):
        with tempfile.TemporaryDirectory() as folder:
            path, dataset = write_mosaic(Path(folder), places), open_dataset(Path(folder), "val")
            for tile in (False, True):
                began = time.process_time()
                [found] = detector.predict(path, threshold=0.05, tile=tile)
                seconds = time.process_time() - began
                columns = [np.zeros(len(found)), found.labels, to_xywh(found.boxes), found.scores]
                scores = score(Results.from_table(dataset, np.column_stack(columns)), 2000).figures
                print(
                    f"{name}, tile={tile}: AP50 {scores['AP50']:.3f}, AP {scores['AP']:.3f}, "
                    f"{len(found.above(0.5))} boxes from 0.5 on {len(dataset.samples[0].boxes)} "
                    f"objects, {seconds:.1f} CPU seconds"
                )


if __name__ == "__main__":
    main()
