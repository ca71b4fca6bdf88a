"""Compiles the shipped Ascend operators against the host emulation in tests/ascend/emulation."""

import ctypes
import fcntl
import os
import re
import subprocess
from pathlib import Path

from frcnn.custom_ops import ascend_build

TESTS = Path(__file__).resolve().parents[1] / "ascend"
EMULATION = TESTS / "emulation"
HOST, KERNELS = ascend_build.sources() / "op_host", ascend_build.sources() / "op_kernel"
COMPILER = os.environ.get("CXX", "g++")
STRICT = ["-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror", "-ffp-contract=off"]
DEVICE = ["-std=c++17", f"-I{EMULATION}/device", f"-I{EMULATION}"]
C_TYPES = {"float32": "float", "float16": "half"}
COSTS = ("bytes_in", "bytes_out", "copies", "instructions", "repeats", "scalar_accesses")


def stem(op):
    return re.sub(r"(?<!^)(?=[A-Z])", "_", op).lower()


def kernel_builds():
    """The compiler's arguments for each kernel, with each element type that it is built for."""
    for op in ascend_build.OPERATORS:
        source = KERNELS / f"{stem(op)}.cpp"
        for dtype in C_TYPES if "DTYPE_FEATURES" in source.read_text() else ["float32"]:
            defines = {
                "OP": op,
                "DTYPE_NAME": dtype,
                "DTYPE_FEATURES": C_TYPES[dtype],
                "TILING_FILE": f'"{HOST / stem(op)}_tiling.h"',
                "KERNEL_FILE": f'"{source}"',
                "KERNEL_ENTRY": f"{stem(op)}_{dtype}",
                stem(op): f"{stem(op)}_{dtype}",
            }
            yield [*DEVICE, *(f"-D{k}={v}" for k, v in defines.items()), EMULATION / "entry.cpp"]


def _compile(*arguments):
    result = subprocess.run([COMPILER, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def _build(library):
    # One translation unit for the host files saves parsing the standard library seven times.
    definitions = library.with_name("definitions.cpp")
    definitions.write_text("".join(f'#include "{file}"\n' for file in sorted(HOST.glob("*.cpp"))))
    units = [
        ["-std=c++11", f"-I{EMULATION}/host", definitions],
        ["-std=c++17", f"-I{EMULATION}/host", EMULATION / "launch.cpp"],
        ["-std=c++17", "-O2", EMULATION / "core.cpp"],
        ["-std=c++17", "-O2", EMULATION / "global_memory.cpp"],
        [*DEVICE, TESTS / "wrong_kernels.cpp"],
        *(["-O1", *arguments] for arguments in kernel_builds()),
    ]
    objects = [library.with_name(f"{i}.o") for i in range(len(units))]
    for arguments, output in zip(units, objects):
        _compile(*STRICT, "-fPIC", "-fno-semantic-interposition", *arguments, "-c", "-o", output)
    _compile("-shared", "-Wl,-Bsymbolic", *objects, "-o", library)


class Emulator:
    """The library, in which each operator is a MindSpore AOT function for the CPU."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.path = folder / "libemulation.so"
        with (folder / "lock").open("w") as lock:  # Test workers share one build.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.path.exists():
                _build(self.path)
        self.library = ctypes.CDLL(str(self.path))

    def configure(self, cores=48, min_max_drop_nan=False):
        self.library.configure(cores, min_max_drop_nan)

    def take_cost(self):
        """What all launches since the last call have cost."""
        values = (ctypes.c_int64 * (len(COSTS) + 1))()
        self.library.take_cost(values)
        return dict(zip((*COSTS, "busiest_core_repeats"), values))
