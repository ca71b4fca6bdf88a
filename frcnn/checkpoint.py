"""Checkpoints: safetensors files that hold weights, config, class names and a format version."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from frcnn.config import Config
from frcnn.files import PathLike, replacing

FORMAT_VERSION = 1
_HEADER_KEY = "frcnn"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A detector. `classes[k - 1]` names label k; the background has no name.

    `momentum` and `progress` (plain JSON values) are what training needs to go on.
    """

    config: Config
    classes: tuple[str, ...]
    weights: dict[str, np.ndarray]
    momentum: dict[str, np.ndarray] = field(default_factory=dict)
    progress: dict[str, Any] = field(default_factory=dict)

    def save(self, path: PathLike) -> None:
        """Writes atomically: `path` is at every moment the old file or the whole new one."""
        header = {
            "version": FORMAT_VERSION,
            "config": self.config.to_dict(),
            "classes": self.classes,
            "progress": self.progress,
        }
        arrays = {
            f"{group}/{name}": np.ascontiguousarray(array)
            for group in ("weights", "momentum")
            for name, array in getattr(self, group).items()
        }
        with replacing(Path(path)) as partial:
            partial.write_bytes(save(arrays, {_HEADER_KEY: json.dumps(header)}))

    @classmethod
    def load(cls, path: PathLike, *, with_momentum: bool = False) -> "Checkpoint":
        """Reads a checkpoint. Nothing in the file is executed."""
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
                return cls(
                    Config().updated(header["config"]),
                    tuple(header["classes"]),
                    _read_group(file, "weights/"),
                    _read_group(file, "momentum/") if with_momentum else {},
                    header["progress"],
                )
        except (SafetensorError, KeyError, json.JSONDecodeError) as error:
            raise ValueError(
                f"{path} is damaged or is not an frcnn checkpoint ({error}); "
                "`frcnn convert` imports torchvision and MindSpore weights"
            ) from None


def _read_group(file: Any, prefix: str) -> dict[str, np.ndarray]:
    names = file.keys()
    return {n.removeprefix(prefix): file.get_tensor(n) for n in names if n.startswith(prefix)}
