#pragma once

#include "aot/aot.h"
#include "cuda/launcher.h"

namespace frcnn::aot {

// Runs an op's host code with its filled argument struct. Throws for an op with no CUDA kernel.
void run_on(cuda::Launcher& gpu, OpId op, const void* args);

// The op's outputs and then its scratch, for inputs that end with the options. Only shapes and
// types are read. The scratch has size -1 while some dimension is unknown.
std::vector<Shape> output_shapes(OpId op, const Arguments& inputs);

}  // namespace frcnn::aot
