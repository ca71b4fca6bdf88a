"""Fast, checked object-detection ops for MindSpore."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frcnn.detector import Detector

__all__ = ["Detector"]


def __getattr__(name: str) -> Any:
    # On first use, so that `import frcnn` does not import MindSpore.
    if name == "Detector":
        from frcnn.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
