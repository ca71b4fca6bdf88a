// Hard-negative mining for one image.
#pragma once

#include "cpu/kernels.h"

namespace frcnn::cpu {

struct Logits {
  DType type;
  const void* values;  // (batch, n, columns), background first
  int64_t batch, n, columns;
};

// Sets `marks` (n) to `mark` at the `quota` hardest anchors that have a non-zero `eligible` (n).
void mark_hardest(const Logits& logits, int64_t image, const uint8_t* eligible, int64_t quota,
                  int32_t mark, int32_t* marks);

}  // namespace frcnn::cpu
