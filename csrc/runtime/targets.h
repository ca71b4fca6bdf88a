// Picks the instruction set. Each one is a library of its own, so that no inline function compiled
// for a newer processor can be linked into the code for an older one.
#pragma once

#include <string>
#include <vector>

namespace frcnn {

struct Op;
using Kernel = void (*)(const void* args);

// Those that were built and that this processor runs, best first.
std::vector<std::string> cpu_targets();

// FRCNN_CPU_TARGET if set, otherwise the best.
std::string cpu_target();
void set_cpu_target(const std::string& name);

// Whether the processor has VNNI's dot products for vectors of so many bits.
bool has_vnni(int bits);

// The numbers that `convolve_packed` multiplies sooner than `convolve` does float32, with this
// processor and target. The quickest is first.
std::vector<std::string> quick_numbers();

Kernel cpu_kernel(const Op& op);

// The file that holds this function, and MindSpore's entry points.
std::string library_path();

}  // namespace frcnn
