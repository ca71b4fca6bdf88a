// Greedy suppression of boxes that are already sorted, best first, and hold no NaN.
#pragma once

#include "common/item.h"
#include "common/nms.h"
#include "common/rotated.h"
#include "cpu/kernels.h"

namespace frcnn::cpu {

struct Suppression {
  double iou_threshold;  // Rounded to the type of the boxes
  float offset;
  int64_t limit;                    // Stop after keeping this many.
  int64_t class_limit = INT64_MAX;  // The same for each class of suppress_by_class()
  bool by_distance = false;         // DIoU in place of IoU
};

// These write the kept positions, ascending, to `kept` and return their number.
template <class Number>
int64_t suppress(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule, int32_t* kept);
int64_t suppress(const Rotated* boxes, int64_t count, const Suppression& rule, int32_t* kept);
template <class Shape>
int64_t suppress_by_class(const Shape* boxes, const uint32_t* classes, int64_t count,
                          const Suppression& rule, int32_t* kept);

// Fills x's outputs. `order` indexes the inputs.
template <class Shape>
void keep_best(const NmsArgs& x, const Item* order, const Shape* boxes, int64_t count);

}  // namespace frcnn::cpu
