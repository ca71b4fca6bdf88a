#pragma once

#include <string>
#include <vector>

#include "ops/list.h"

namespace frcnn::aot {

// The name of a CPU entry point that runs the op with these options and takes no options tensor,
// or "" when all 512 are taken. Each tensor adds a seventh to the cost of a small PyNative call.
// The name holds only in this process, so a graph, which may be saved, must not use it.
std::string bound_entry(OpId op, int inputs, const std::vector<double>& options);

}  // namespace frcnn::aot
