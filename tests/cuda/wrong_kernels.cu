// Kernels with one fault each, to show that the emulation notices it.
#include <cstdlib>

#include "cuda/storage.h"
#include "cuda/threads.h"

namespace frcnn::cuda {
namespace {

struct Slots {
  int32_t first[2 * kWarp], second[2 * kWarp];
};

// Without a fault, each thread gets the number of its opposite.
__global__ void reverse(const char* name, int32_t* out, int32_t* scratch) {
  const auto has = [name](const char* fault) { return strcmp(name, fault) == 0; };
  Slots& slots = shared<Slots>();
  if (has("barrier in a branch") && warp() == 0) __syncthreads();
  if (has("shuffle in a branch") && lane() < 5) warp_sum(1);
  if (has("part of a warp")) __ballot_sync(0xFFFF, true);
  if (has("misaligned vector")) store_box(reinterpret_cast<float*>(scratch + 1), 0, Box{});
  if (!has("unwritten shared memory")) slots.first[thread() + has("past shared array")] = thread();
  if (!has("missing barrier")) __syncthreads();
  scratch[thread() + has("past scratch")] = 0;
  out[thread() + has("past output")] = slots.first[2 * kWarp - 1 - thread()];
}

void run(const char* name, int32_t* out, Launcher& gpu) {
  int32_t* scratch = gpu.scratch<int32_t>(2 * kWarp);
  gpu.scratch<int32_t>(kWarp);
  gpu.launch(reverse, 1, 2 * kWarp, name, out, scratch);
}

}  // namespace

extern "C" bool gives_the_right_result(const char* fault) {
  Launcher measured;
  run(fault, nullptr, measured);
  Launcher gpu(measured, malloc(measured.bytes()), nullptr);
  int32_t* out = new int32_t[2 * kWarp];
  run(fault, out, gpu);
  for (int i = 0; i < 2 * kWarp; ++i) {
    if (out[i] != 2 * kWarp - 1 - i) return false;
  }
  return true;
}

}  // namespace frcnn::cuda
