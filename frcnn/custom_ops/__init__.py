"""The Ascend and AKG sources, which the build copies here from custom_ops/."""

from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[2]
if (_CHECKOUT / "custom_ops" / "akg").is_dir():
    __path__.append(str(_CHECKOUT / "custom_ops"))
