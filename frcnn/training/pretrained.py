"""torchvision's published COCO detector, as a checkpoint to start from."""

import fcntl
import logging
import os
import tempfile
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

from frcnn.checkpoint import Checkpoint, DamagedError
from frcnn.config import Config
from frcnn.models import convert
from frcnn.models.arrays import import_torch, read_arrays

log = logging.getLogger(__name__)

#: Its name for `--init`, and in place of a preset.
COCO = "coco"
#: The name ends in the first digits of the file's SHA-256.
URL = "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"


def coco_detector() -> Checkpoint:
    """From the cache. The first process to find it missing fills it, while the others wait."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "frcnn")
    path = cache / f"{Path(URL).stem}.ckpt"
    if found := _sound(path):
        return found
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / ".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (found := _sound(path)):
            found = _fetched()
            found.save(path)
            log.info("the COCO detector is kept as %s", path)
    return found


def _sound(path: Path) -> Checkpoint | None:
    with suppress(FileNotFoundError, DamagedError):
        return Checkpoint.load(path)
    return None


def _fetched() -> Checkpoint:
    hub = import_torch("torchvision's COCO detector").hub
    log.info("downloading %s", URL)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, Path(URL).name)
        try:
            hub.download_url_to_file(URL, str(file), hash_prefix=file.stem.rpartition("-")[2])
        except (OSError, HTTPException, RuntimeError) as error:
            raise OSError(
                f"could not download {URL} whole ({error}); try again, or fetch it yourself "
                "and give --init what `frcnn convert --from torchvision` makes of it"
            ) from error
        model, count, weights = convert.from_torchvision(read_arrays(file))
    # A class of the user's that is called 12 must not get the weights of an id that COCO skips.
    classes = tuple(f"unused {x}" if x.isdigit() else x for x in convert.usual_names(count))
    return Checkpoint(Config(COCO, model, convert.TORCHVISION_DATA), classes, weights)
