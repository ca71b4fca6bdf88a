"""Builds the native libraries with CMake. All metadata is in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithCMake(build_ext):
    def run(self) -> None:
        output = Path(self.get_ext_fullpath("frcnn._native")).resolve().parent
        configure = [
            *("cmake", "-S", str(Path(__file__).resolve().parent), "-B", self.build_temp),
            *("-G", "Ninja", "--fresh"),
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DFRCNN_OUTPUT={output}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        ]
        subprocess.run(configure, check=True)
        jobs = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "--build", self.build_temp, "--parallel", jobs], check=True)


setup(ext_modules=[Extension("frcnn._native", [])], cmdclass={"build_ext": BuildWithCMake})
