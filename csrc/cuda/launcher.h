// An op's host code runs twice: first on a Launcher that only adds up the scratch that is asked
// for, then on one that hands it out and launches. So no size is worked out in two places.
#pragma once

#include <stdexcept>
#include <string>

#include "common/math.h"
#include "cuda/platform.h"

#define FRCNN_DEVICE __device__ __forceinline__

namespace frcnn::cuda {

FRCNN_INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(error));
}

class Launcher {
 public:
  Launcher() = default;

  // `memory` holds measured.bytes(). All that must start as zero comes first, for one memset.
  Launcher(const Launcher& measured, void* memory, cudaStream_t stream)
      : memory_(static_cast<char*>(memory)), stream_(stream), live_(true), rest_(measured.zeroed_) {
    if (rest_) check(cudaMemsetAsync(memory, 0, size_t(rest_), stream));
  }

  ~Launcher() {
    if (live_) permit(memory_, rest_);
  }

  int64_t bytes() const { return zeroed_ + rest_; }

  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(carve(rest_, count * int64_t(sizeof(T))));
  }

  template <class T>
  T* zeroed(int64_t count) {
    return static_cast<T*>(carve(zeroed_, count * int64_t(sizeof(T))));
  }

  // Grids have one dimension, since only the first may pass 65,535 blocks.
  template <class Kernel, class... Arguments>
  void launch(Kernel kernel, int64_t blocks, int threads, const Arguments&... arguments) {
    if (blocks > INT32_MAX) throw std::invalid_argument("the input is too large for a CUDA grid");
    if (live_ && blocks > 0) check(enqueue(kernel, blocks, threads, stream_, arguments...));
  }

 private:
  static constexpr int64_t kAlignment = 256;

  void* carve(int64_t& used, int64_t bytes) {
    const int64_t start = used;
    used += (bytes / kAlignment + 1) * kAlignment;
    if (!live_) return nullptr;
    forbid(memory_ + start + bytes, used - start - bytes);
    return memory_ + start;
  }

  char* memory_ = nullptr;
  cudaStream_t stream_ = nullptr;
  bool live_ = false;
  int64_t zeroed_ = 0, rest_ = 0;
};

}  // namespace frcnn::cuda
