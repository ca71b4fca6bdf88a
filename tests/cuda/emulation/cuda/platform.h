// Stands in for csrc/cuda/platform.h, so that the kernels compile unchanged for the host. It has
// only the part of CUDA that they use: a kernel that allocated or waited would not compile.
#pragma once

#include <sanitizer/asan_interface.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "common/math.h"
#include "scheduler.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

using cudaStream_t = struct CUstream_st*;
enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration };

struct cudaDeviceProp {
  const char* name;
  int major, minor;
};

inline const char* cudaGetErrorString(cudaError_t) { return "invalid configuration argument"; }
inline cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
inline cudaError_t cudaGetDevice(int* index) { return *index = 0, cudaSuccess; }

inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) {
  return *device = {"host emulation", 7, 5}, cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t stream) {
  emulation::record(stream);
  return memset(memory, value, bytes), cudaSuccess;
}

using emulation::blockIdx;
using emulation::threadIdx;

inline int __popc(uint32_t x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }

// One thread runs at a time, so these are atomic as they stand.
template <class T>
T atomicAdd(T* at, T value) {
  const T old = *at;
  return *at = old + value, old;
}

template <class T>
T atomicMax(T* at, T value) {
  const T old = *at;
  return *at = old > value ? old : value, old;
}

inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulation::barrier(vote, line);
}

inline void __syncthreads(int line = __builtin_LINE()) { emulation::barrier(false, line); }

inline void __syncwarp(int line = __builtin_LINE()) { emulation::exchange(~0u, 0, line); }

inline uint32_t __ballot_sync(uint32_t mask, bool vote, int line = __builtin_LINE()) {
  return emulation::exchange(mask, vote, line).not_zero;
}

template <class T>
T __shfl_sync(uint32_t mask, T value, int lane, int line = __builtin_LINE()) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, &emulation::exchange(mask, bits, line).values[lane & 31], sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(uint32_t mask, T value, int flipped, int line = __builtin_LINE()) {
  return __shfl_sync(mask, value, int(threadIdx.x) ^ flipped, line);
}

template <class T>
T __shfl_up_sync(uint32_t mask, T value, int distance, int line = __builtin_LINE()) {
  const int lane = int(threadIdx.x % 32);
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance, line);
}

namespace frcnn::cuda {

template <class T>
T& shared() {
  static const char key = 0;
  return *static_cast<T*>(emulation::shared_memory(&key, sizeof(T)));
}

inline float half_to_float(uint16_t bits) { return to_float(Half{bits}); }

inline uint16_t float_to_half(float value) {
  Half half;
  assign(half, value);
  return half.bits;
}

template <class... Parameters, class... Arguments>
cudaError_t enqueue(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                    cudaStream_t stream, const Arguments&... arguments) {
  static_assert((0 + ... + sizeof(Parameters)) <= 4096, "a kernel's arguments are too large");
  if (blocks == 0 || threads == 0 || threads > 1024) return cudaErrorInvalidConfiguration;
  const auto body = [&] { kernel(arguments...); };
  emulation::record(stream);
  emulation::run(
      blocks, threads, [](const void* call) { (*static_cast<decltype(&body)>(call))(); }, &body);
  return cudaSuccess;
}

template <class T>
const T* pinned(const T* global) {
  return global;
}

inline void forbid(void* memory, int64_t bytes) { __asan_poison_memory_region(memory, bytes); }
inline void permit(void* memory, int64_t bytes) { __asan_unpoison_memory_region(memory, bytes); }

}  // namespace frcnn::cuda
