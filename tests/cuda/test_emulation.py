"""The shipped CUDA source on the host, under AddressSanitizer and UBSan. See emulation/."""

import subprocess
import sys

from support.cuda import ROOT, build_emulation, sanitized

FAULTS = {
    "none": "True",
    "barrier in a branch": "the warps of a block diverge",
    "shuffle in a branch": "the lanes of a warp diverge",
    "part of a warp": "only whole warps",
    "misaligned vector": "misaligned address",
    "unwritten shared memory": "False",
    "missing barrier": "False",
    "past shared array": "index 64 out of bounds",
    "past scratch": "use-after-poison",
    "past output": "heap-buffer-overflow",
}


def python(*arguments, **variables):
    environment = sanitized(**variables)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run([sys.executable, *arguments], env=environment, **pipes)


def test_the_device_tests_pass_in_emulation(tmp_path):
    sources = [*ROOT.glob("csrc/cuda/*.cu"), *ROOT.glob("custom_ops/aot/cuda/*.cpp")]
    library = build_emulation(tmp_path / "emulated.so", sources)
    # A checkout's frcnn must not hide the installed one. A sanitizer writes to descriptor 2.
    run = "import sys, pytest; sys.path.remove(''); sys.exit(pytest.main())"
    options = ("-q", "--capture=sys", "-p", "no:faulthandler", "-p", "no:cacheprovider")
    tests = ROOT / "tests/cuda/on_device"
    result = python("-c", run, *options, tests, FRCNN_TEST_DEVICE=str(library))
    assert result.returncode == 0, result.stdout[-20000:]


def test_the_emulation_notices_each_fault(tmp_path):
    library = build_emulation(tmp_path / "wrong.so", [ROOT / "tests/cuda/wrong_kernels.cu"])
    run = (
        "import ctypes, sys; function = ctypes.CDLL(sys.argv[1]).gives_the_right_result;"
        "function.restype = ctypes.c_bool; print(function(sys.argv[2].encode()))"
    )
    for fault, sign in FAULTS.items():
        assert sign in python("-S", "-c", run, library, fault).stdout, fault
