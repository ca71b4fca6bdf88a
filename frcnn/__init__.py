"""Fast, checked object-detection ops for MindSpore."""

from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# Python started in a checkout imports this folder, while the compiled core is in the installed one.
__path__ = extend_path(__path__, __name__)

if TYPE_CHECKING:
    from frcnn.inference.detector import Detector
    from frcnn.ops.patching import Patch

__all__ = ["Detector", "patch"]


def patch(*, layers: bool = True) -> "Patch":
    """Puts frcnn's detection ops in place of MindSpore's, however they were or will be imported.

    Call it before the model is built. It also steers MindSpore's CPU convolution off its slow
    AVX-512 path, unless one has already run. The result undoes the patch when it is called, or at
    the end of a `with` block.

    Args:
        layers: whether `nn.Conv2d` and `nn.Dense`, too, run on frcnn's kernels on the CPU.
    """
    from frcnn.ops.patching import Patch

    return Patch(layers)


def __getattr__(name: str) -> Any:
    # On first use, so that `import frcnn` does not import MindSpore.
    if name == "Detector":
        from frcnn.inference.detector import Detector

        return Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
