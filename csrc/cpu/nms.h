// Greedy suppression of boxes that are already sorted, best first, and hold no NaN.
#pragma once

#include "cpu/kernels.h"

namespace frcnn::cpu {

struct Suppression {
  float iou_threshold, offset;
  int64_t limit;  // Stop after keeping this many.
};

// Both write the kept positions, ascending, to `kept` and return their number.
int64_t suppress(const Box* boxes, int64_t count, const Suppression& rule, int32_t* kept);
int64_t suppress_by_class(const Box* boxes, const uint32_t* classes, int64_t count,
                          const Suppression& rule, int32_t* kept);

}  // namespace frcnn::cpu
