"""Checkpoints: safetensors files that hold weights, config, class names and checksums."""

import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from frcnn.config import Config
from frcnn.files import PathLike, replacing

FORMAT_VERSION = 1
SIGNATURE = rb'(?s)\A.{8}\{"__metadata__":\{"frcnn":'
_HEADER_KEY = "frcnn"
_GROUPS = ("weights", "momentum")

Arrays = dict[str, np.ndarray]


class DamagedError(ValueError):
    """A file is not, or is no longer, a checkpoint as it was written."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A detector. `classes[k - 1]` names label k; the background has no name.

    `momentum` and `progress` (plain JSON values) are what training needs to go on.
    `threshold` is the score from which detections had their best F1 on the validation pictures
    when the run was last scored, or None.
    """

    config: Config
    classes: tuple[str, ...]
    weights: dict[str, np.ndarray]
    momentum: dict[str, np.ndarray] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)
    threshold: float | None = None

    def save(self, path: PathLike) -> None:
        """Writes atomically: `path` is at every moment the old file or the whole new one."""
        header: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "config": self.config.to_dict(),
            "classes": self.classes,
            "progress": self.progress,
            "threshold": self.threshold,
        }
        groups = {group: getattr(self, group) for group in _GROUPS}
        header["crc32"] = _checksums(header, groups)
        arrays = {
            f"{group}/{name}": np.ascontiguousarray(array)
            for group, members in groups.items()
            for name, array in members.items()
        }
        with replacing(Path(path)) as partial:
            partial.write_bytes(save(arrays, {_HEADER_KEY: json.dumps(header)}))

    @classmethod
    def load(cls, path: PathLike, *, with_momentum: bool = False) -> "Checkpoint":
        """Reads a checkpoint, and checks all that it reads. Nothing in the file is executed."""
        if not Path(path).is_file():
            hint = "; a run's checkpoint is its last.ckpt" if Path(path).is_dir() else ""
            raise FileNotFoundError(f"there is no checkpoint file {path}{hint}")
        try:
            with safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})[_HEADER_KEY])
                if header["version"] != FORMAT_VERSION:
                    raise ValueError(
                        f"{path} has format version {header['version']}, "
                        f"and this release reads {FORMAT_VERSION}"
                    )
                wanted = _GROUPS if with_momentum else _GROUPS[:1]
                groups = {group: _read_group(file, f"{group}/") for group in wanted}
            if damage := _damage(header, groups):
                raise DamagedError(f"{path} is damaged: {damage}")
            config = Config().updated(header["config"])
            arrays = groups["weights"], groups.get("momentum", {})
            classes, threshold = tuple(header["classes"]), header.get("threshold")
            return cls(config, classes, *arrays, header["progress"], threshold)
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise DamagedError(
                f"{path} is damaged or is not an frcnn checkpoint ({error}); "
                "`frcnn convert` imports torchvision and MindSpore weights"
            ) from None


def _checksums(header: dict[str, Any], groups: dict[str, Arrays]) -> dict[str, int]:
    sums = {"header": zlib.crc32(json.dumps(header).encode())}
    for group, arrays in groups.items():
        sums[group] = 0
        for name in sorted(arrays):
            sums[group] = zlib.crc32(f"{name}{arrays[name].shape}".encode(), sums[group])
            sums[group] = zlib.crc32(np.ascontiguousarray(arrays[name]).data, sums[group])
    return sums


def _damage(header: dict[str, Any], groups: dict[str, Arrays]) -> str | None:
    for group, arrays in groups.items():
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                return f"{group}/{name} has values that are not finite"
    if stored := header.pop("crc32", None):
        wrong = [part for part, crc in _checksums(header, groups).items() if crc != stored[part]]
        return f"the checksum of its {wrong[0]} is wrong" if wrong else None
    # Files of 0.1.0 have no checksum. They end in a convolution's weights, where pruning may
    # scatter zeros, but only a write that never reached the disk gathers them at the end.
    last = groups["weights"][max(groups["weights"], default="")].ravel()
    rest = np.trim_zeros(last, "b")
    if len(last) - len(rest) > max(1, np.count_nonzero(rest == 0)):
        return "it ends in zeros"
    return None


def _read_group(file: Any, prefix: str) -> Arrays:
    names = file.keys()
    return {n.removeprefix(prefix): file.get_tensor(n) for n in names if n.startswith(prefix)}
