"""Settings that the C library and the peers read from the environment, when a process starts."""

import os
import sys

# With glibc's defaults, a library spends most of a large call faulting in memory that it has just
# freed. These give every peer what frcnn's pool has: freed blocks are kept, on huge pages.
ALLOCATOR = (
    "glibc.malloc.mmap_max=0",
    f"glibc.malloc.trim_threshold={2**40}",
    "glibc.malloc.hugetlb=1",
)
AVX2 = {
    "FRCNN_CPU_TARGET": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OV_CPU_MAX_ISA": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
    "NPY_DISABLE_CPU_FEATURES": "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL",
}


def environment(avx2: bool, tuned_allocator: bool = True) -> dict[str, str]:
    tunables = [*ALLOCATOR * tuned_allocator, *["glibc.cpu.hwcaps=-AVX512F,-AVX512VL"] * avx2]
    return {**os.environ, **(AVX2 if avx2 else {}), "GLIBC_TUNABLES": ":".join(tunables)}


def restart_with(wanted: dict[str, str]) -> None:
    """Replaces this process by the same command in that environment, unless it is in it."""
    if wanted != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, wanted)
