"""Builds the kernels for this machine's GPU, tests them, sanitizes them and times them.

    python tests/cuda/run_on_gpu.py

It needs nvcc, compute-sanitizer, CMake, Ninja, and in this Python: NumPy, pybind11, pytest,
hypothesis, PyTorch and torchvision. It needs no MindSpore, installs nothing, and works in
build/gpu. CuPy is tested too if it is there.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build" / "gpu"
TESTS = ROOT / "tests" / "cuda" / "on_device"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--ignore", TESTS / "test_mindspore.py"]
# Seconds for each step. With the build they add up to under ten minutes.
TESTING, SANITIZING, TIMING = 90, 70, 100


def missing():
    modules = ("numpy", "pybind11", "pytest", "hypothesis", "torch", "torchvision")
    programs = ("nvcc", "compute-sanitizer", "cmake", "ninja")
    return [x for x in modules if not find_spec(x)] + [x for x in programs if not shutil.which(x)]


def build(architecture):
    import pybind11

    package = WORK / "frcnn"
    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "frcnn", package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "FRCNN_OUTPUT": package,
        "FRCNN_CUDA": "ON",
        "FRCNN_CUDA_ARCHITECTURES": architecture,
        "Python_EXECUTABLE": sys.executable,
        "pybind11_DIR": pybind11.get_cmake_dir(),
    }
    defines = [f"-D{key}={value}" for key, value in settings.items()]
    subprocess.run(["cmake", "-S", ROOT, "-B", WORK / "cmake", "-G", "Ninja", *defines], check=True)
    subprocess.run(["cmake", "--build", WORK / "cmake"], check=True)


def steps():
    """Each one's name, command, environment and time limit."""
    yield "tests through PyTorch", [*PYTEST, TESTS], {}, TESTING
    if find_spec("cupy"):
        interface = [TESTS / "test_arrays.py", TESTS / "test_entry_points.py"]
        yield (
            "tests through CuPy",
            [*PYTEST, *interface],
            {"FRCNN_TEST_DEVICE": "cupy"},
            TESTING / 2,
        )
    # Without PyTorch's pool each array is an allocation of its own, whose bounds memcheck knows.
    exact = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    every_op = [TESTS / "test_entry_points.py", "-k", "signature"]
    for tool, tests in (
        ("memcheck", [TESTS / "test_cases.py", "-k", "not full_sizes"]),
        ("racecheck", every_op),
        ("synccheck", every_op),
    ):
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        yield tool, [*sanitizer, *PYTEST, *tests], exact, SANITIZING
    yield "benchmark", [sys.executable, ROOT / "benchmarks" / "gpu.py"], {}, TIMING


def attempt(name, command, variables, seconds):
    print(f"\n== {name}", flush=True)
    environment = {**os.environ, "PYTHONPATH": str(WORK), "FRCNN_TEST_DEVICE": "torch", **variables}
    began = time.monotonic()
    # Unlike subprocess's own limit, this also ends the process that a sanitizer started.
    code = subprocess.run(["timeout", str(seconds), *command], env=environment, cwd=WORK).returncode
    verdict = {0: "passed", 124: "RAN OUT OF TIME"}.get(code, "FAILED")
    return f"{name}: {verdict} ({time.monotonic() - began:.0f} s)", code == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=1, help="multiplies each time limit")
    patience = parser.parse_args().patience
    if lacking := missing():
        sys.exit(f"not found: {', '.join(lacking)}")
    import torch

    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    build("{}{}".format(*torch.cuda.get_device_capability()))
    results = [attempt(*step, seconds * patience) for *step, seconds in steps()]
    note = (WORK / "frcnn" / "cuda_build.txt").read_text().strip()
    print(f"\n== {torch.cuda.get_device_name()}, {note}", *(line for line, _ in results), sep="\n")
    sys.exit(0 if all(passed for _, passed in results) else 1)


if __name__ == "__main__":
    main()
