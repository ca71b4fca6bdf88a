"""The one typed configuration: model, data and training, from a preset and a TOML file."""

import difflib
import math
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import tomli_w

from frcnn.models.config import ModelConfig

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CONFIG_VERSION = 1
MAX_SIDE = 16384

#: For each setting added since the first release, by section, the value that does what was done
#: without it. A stored config that lacks the setting gets this, whatever the default is.
BEFORE_THEY_EXISTED: dict[str, dict[str, Any]] = {
    "model": {"shared_box": False, "refinements": 0},
    "data": {"adapt_pixels": False, "pixel_range": (), "mosaic_probability": 0.0},
    "train": {
        "validate_steps": 0,
        "patience": 0,
        "optimizer": "sgd",
        "schedule": "steps",
        "feature_size": 0.0,
    },
}


def _require(config: object, low: float, high: float, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        for number in value if isinstance(value, tuple) else (value,):
            if not (low <= number <= high and math.isfinite(number)):
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise ValueError(f"{name} must be {bounds}, not {value}")


@dataclass(frozen=True)
class DataConfig:
    """How pictures are resized and augmented.

    `resize` gives `size` its meaning. "stretch": exactly (height, width). "fit": as large as fits
    within (height, width), keeping the ratio. "shorter_side": (shorter side, limit of the longer
    side), keeping the ratio and rounding down, as torchvision does.

    `pixel_range` is the values of deep pixels that show black and white. With (0, 0) each picture
    has its own; so it has with (), which training replaces by what it measures.
    """

    resize: Literal["stretch", "fit", "shorter_side"] = "stretch"
    size: tuple[int, int] = (768, 1280)
    antialias: bool = True
    adapt_pixels: bool = True
    pixel_range: tuple[float, ...] = ()
    flip_probability: float = 0.5
    expand_probability: float = 0.5
    expand_max: float = 4.0
    mosaic_probability: float = 0.0
    workers: int = 4

    def __post_init__(self) -> None:
        _require(self, 32, MAX_SIDE, "size")
        _require(self, 0, 1, "flip_probability", "expand_probability", "mosaic_probability")
        _require(self, 1, 32, "expand_max")
        _require(self, 1, 256, "workers")
        ends = self.pixel_range
        if ends not in ((), (0, 0)) and not (len(ends) == 2 and 0 < ends[1] - ends[0] < math.inf):
            raise ValueError(f"pixel_range must be [low, high] or [0, 0], not {list(ends)}")


@dataclass(frozen=True)
class TrainConfig:
    """The optimiser, its schedule, and checkpoints. docs/training.md describes each key."""

    backbone: str = "imagenet"
    feature_size: float = 0.0
    seed: int = 0
    epochs: int = 12
    steps: int = 0
    batch_size: int = 2
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float = 0.01
    backbone_rate: float = 1.0
    momentum: float = 0.9
    weight_decay: float = 1e-4
    warmup_steps: int = 500
    warmup_fraction: float = 0.15
    schedule: Literal["steps", "linear"] = "steps"
    decay_at: tuple[float, ...] = (8 / 12, 11 / 12)
    decay_factor: float = 0.1
    loss_weights: tuple[float, float, float, float] = (1.0, 1.0, 1.0, 1.0)
    clip_norm: float = 5.0
    loss_scale: float = 0.0
    checkpoint_steps: int = 1000
    checkpoint_minutes: float = 10.0
    keep_checkpoints: int = 3
    validate_steps: int = 0
    patience: int = 0

    def __post_init__(self) -> None:
        _require(self, 0, 2**31 - 1, "seed", "steps", "warmup_steps", "validate_steps", "patience")
        _require(self, 1, math.inf, "epochs", "checkpoint_steps", "keep_checkpoints")
        _require(self, 1, 4096, "batch_size")
        _require(self, 0, math.inf, "learning_rate", "weight_decay", "clip_norm", "loss_scale")
        _require(self, 0, math.inf, "backbone_rate", "loss_weights", "checkpoint_minutes")
        _require(self, 0, 100, "feature_size")
        _require(self, 0, 1, "momentum", "warmup_fraction", "decay_at", "decay_factor")
        if self.optimizer == "adamw" and self.momentum == 1:
            raise ValueError("momentum must be under 1 for adamw")


@dataclass(frozen=True)
class Config:
    """Everything that shapes a detector and its training. `preset` names where it started."""

    preset: str = "r50-fpn"
    model: ModelConfig = field(default_factory=ModelConfig)
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)

    def updated(self, *layers: Mapping[str, Any]) -> "Config":
        """A copy with nested values laid over it. Unknown keys and wrong types are errors.

        A layer with a "version" is a stored config, which keeps the meaning that it had.
        """
        if any("version" in layer for layer in layers):
            layers = (BEFORE_THEY_EXISTED, *layers)
        values = merged(*layers)  # first, as some values are only valid together
        version = values.pop("version", CONFIG_VERSION)
        if version != CONFIG_VERSION:
            raise ValueError(
                f"the config has version {version!r}, and this release reads {CONFIG_VERSION}"
            )
        return _overlay(self, values, "")

    def to_dict(self) -> dict[str, Any]:
        return {"version": CONFIG_VERSION, **asdict(self)}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_dict())

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """(ours, theirs) for each "section.key" that differs."""
        ours, theirs = asdict(self), asdict(other)
        return {
            f"{section}.{key}": (value, theirs[section][key])
            for section in ("model", "data", "train")
            for key, value in ours[section].items()
            if value != theirs[section][key]
        }


PRESETS = {
    "r50-fpn": Config(model=ModelConfig(pool_padding=1)),
    "r18-small": Config(
        preset="r18-small",
        model=ModelConfig(
            depth=18,
            pool_padding=1,
            offset=0,
            roi_mode="aligned",
            rpn_allowed_border=math.inf,
            roi_samples=128,
            roi_max_positive=64,
            anchor_scales=(4.0, 8.0),
            rpn_beta=0.0,
            roi_beta=0.0,
            test_proposals=300,
        ),
        data=DataConfig(resize="fit", size=(256, 320), expand_probability=0.0),
        train=TrainConfig(
            learning_rate=0.02,
            backbone_rate=0.2,
            decay_at=(0.7, 0.9),
            decay_factor=0.2,
        ),
    ),
}
PRESETS["r50-small"] = Config(
    preset="r50-small",
    model=replace(
        PRESETS["r18-small"].model,
        depth=50,
        frozen_stages=3,
        pyramid_channels=96,
        head_channels=256,
        shared_box=True,
        refinements=1,
        rpn_min_pos_iou=0.0,
        train_pre_nms=1000,
        train_proposals=1000,
        roi_samples=256,
        roi_max_positive=128,
    ),
    data=DataConfig(resize="fit", size=(320, 416), expand_probability=0.0, mosaic_probability=0.5),
    train=TrainConfig(
        backbone="detr",
        feature_size=1.0,
        optimizer="adamw",
        learning_rate=1e-3,
        backbone_rate=0.05,
        weight_decay=0.05,
        warmup_fraction=0.1,
        schedule="linear",
        decay_at=(0.4,),
    ),
)


def preset(name: str) -> Config:
    if not isinstance(name, str) or name not in PRESETS:
        raise ValueError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name]


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested values as one layer, in which later ones win."""
    values: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both_sections = isinstance(value, dict) and isinstance(values.get(key), dict)
            values[key] = values[key] | value if both_sections else value
    return values


def read_settings(path: Path) -> dict[str, Any]:
    """The nested values in a TOML file, ready for `Config.updated`."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid TOML in UTF-8: {error}") from None


def parse_setting(text: str) -> dict[str, Any]:
    """The nested value in "section.key=value". A value that is not TOML is a string."""
    name, equals, value = text.partition("=")
    section, dot, key = name.strip().partition(".")
    if not (equals and dot):
        raise ValueError(f"{text!r} is not of the form SECTION.KEY=VALUE, such as train.epochs=6")
    try:
        return {section: {key: tomllib.loads(f"value = {value}")["value"]}}
    except tomllib.TOMLDecodeError:
        return {section: {key: value.strip()}}


def _overlay(config: Any, values: Any, prefix: str) -> Any:
    if not isinstance(values, Mapping):
        raise ValueError(f"config: {prefix[:-1]} must be a section, not {values!r}")
    hints = get_type_hints(type(config))
    changes = {}
    for key, value in values.items():
        if key not in hints:
            raise ValueError(f"config: unknown key {prefix}{key}{_suggestion(prefix + key)}")
        if is_dataclass(hints[key]):
            changes[key] = _overlay(getattr(config, key), value, f"{key}.")
            continue
        try:
            changes[key] = _typed(value, hints[key])
        except TypeError:
            expected = _describe(hints[key])
            raise ValueError(f"config: {prefix}{key} must be {expected}, not {value!r}") from None
    try:
        return replace(config, **changes)
    except ValueError as error:
        raise ValueError(f"config: [{prefix[:-1]}] {error}") from None


def _suggestion(name: str) -> str:
    sections = {k: v for k, v in Config().to_dict().items() if isinstance(v, dict)}
    known = {key: f"{section}.{key}" for section, keys in sections.items() for key in keys}
    known |= {section: f"[{section}]" for section in sections}
    close = difflib.get_close_matches(name.rpartition(".")[2], known, n=1)
    return f"; did you mean {known[close[0]]}?" if close else ""


def _typed(value: Any, hint: Any) -> Any:
    """`value` as the type `hint`, or TypeError."""
    origin, options = get_origin(hint), get_args(hint)
    if origin is Literal:
        if any(type(value) is type(option) and value == option for option in options):
            return value
    elif origin is tuple:
        if isinstance(value, list | tuple):
            items = options[:1] * len(value) if options[-1] is Ellipsis else options
            if len(items) == len(value):
                return tuple(map(_typed, value, items))
    elif hint is float:
        if type(value) in (int, float) and not math.isnan(value):
            return float(value)
    elif type(value) is hint:
        return value
    raise TypeError


def _describe(hint: Any) -> str:
    origin, options = get_origin(hint), get_args(hint)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, options))
    if origin is tuple:
        return "[" + ", ".join("..." if o is Ellipsis else _describe(o) for o in options) + "]"
    words = {int: "an integer", float: "a number", bool: "true or false", str: "a string"}
    return words[hint]
