// The CPU kernels. This folder is compiled once for each instruction set.
#pragma once

#include "cpu/simd.h"
#include "ops/list.h"
#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "runtime/threads.h"

namespace frcnn::cpu {

#define FRCNN_DECLARE(name, Args) void name(const Args& args);
FRCNN_OPS(FRCNN_DECLARE)
#undef FRCNN_DECLARE

// Calls body(T{}) with the storage type, float or Half.
template <class Body>
void with_storage(DType type, const Body& body) {
  type == DType::kFloat16 ? body(Half{}) : body(float{});
}

}  // namespace frcnn::cpu
