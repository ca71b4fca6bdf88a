// Summaries of sets of boxes, for ruling out many pairs with one test.
#pragma once

#include "cpu/simd.h"

namespace frcnn::cpu {

using Bounds = BoundsOf<float>;

// The bounds of nothing: no box reaches them, and merging with them changes nothing.
template <class T>
FRCNN_INLINE BoundsOf<T> no_bounds() {
  return {splat<T>(Box{INFINITY, INFINITY, -INFINITY, -INFINITY}), splat<T>(INFINITY), T{}};
}

// Lane by lane. A NaN in `more` is passed over.
FRCNN_INLINE BoundsOf<V> merge(const BoxPack& more, const BoundsOf<V>& b) {
  return {hull(more.box, b.hull), minimum(more.area, b.min_area), maximum(more.area, b.max_area)};
}

FRCNN_INLINE Bounds reduce_bounds(const BoundsOf<V>& b) {
  return {
      {reduce_min(b.hull.x1), reduce_min(b.hull.y1), reduce_max(b.hull.x2), reduce_max(b.hull.y2)},
      reduce_min(b.min_area),
      reduce_max(b.max_area)};
}

FRCNN_INLINE BoundsOf<V> splat_bounds(const Bounds& b) {
  return {splat<V>(b.hull), splat<V>(b.min_area), splat<V>(b.max_area)};
}

FRCNN_INLINE void set_lane(BoundsOf<V>& all, int lane, const Bounds& b) {
  all.hull.x1[lane] = b.hull.x1, all.hull.y1[lane] = b.hull.y1;
  all.hull.x2[lane] = b.hull.x2, all.hull.y2[lane] = b.hull.y2;
  all.min_area[lane] = b.min_area, all.max_area[lane] = b.max_area;
}

// The lanes in which the box may overlap a box of the set with an IoU of `floor` or more.
FRCNN_INLINE uint32_t reaching(const BoxPack& p, const BoundsOf<V>& set, float floor,
                               float offset) {
  return at_least(reach(p.box, p.area, set, floor, offset), V{});
}

}  // namespace frcnn::cpu
