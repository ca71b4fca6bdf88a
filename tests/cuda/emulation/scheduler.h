// Runs a grid on one host thread, with a fiber for each thread of a block.
//
// Nothing runs in step: a lane goes on alone until it meets a warp operation, and a warp until it
// meets a barrier. With the order forwards and then backwards, either side of a missing barrier
// gets to be first. Shared memory starts as garbage in every block. The process ends with a message
// if the threads of a warp or block do not all reach the same operation.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emulation {

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx;

struct Exchanged {
  uint64_t values[32];
  uint32_t not_zero;
};

void run(unsigned blocks, unsigned threads, void (*body)(const void*), const void* argument);
const Exchanged& exchange(uint32_t mask, uint64_t value, int line);
bool barrier(bool vote, int line);
void* shared_memory(const void* key, size_t bytes);
// Notes a launch or a memset.
void record(void* stream);

}  // namespace emulation
