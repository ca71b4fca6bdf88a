// The range of values over which a spatial index spreads its cells.
#pragma once

#include "cpu/simd.h"

namespace frcnn::cpu {

template <class Vector>
class Extent {
  using Number = NumberOf<Vector>;

 public:
  struct Range {
    Number low, high;
  };

  // NaN and infinities are passed over.
  FRCNN_INLINE void add(Vector values) {
    const Vector finite = values + (values - values);
    low_ = minimum(finite, low_), high_ = maximum(finite, high_);
  }

  // A few outliers would squeeze all other values into one cell. They reach only a few lanes, so
  // the range ends not far from the part that every lane has seen.
  Range range() const {
    const Range all{reduce_min(low_), reduce_max(high_)};
    const Number low = reduce_max(low_), high = reduce_min(high_), spare = 4 * (high - low);
    if (!(spare > 0)) return all;
    return {maximum(all.low, low - spare), minimum(all.high, high + spare)};
  }

 private:
  Vector low_ = splat<Vector>(INFINITY), high_ = splat<Vector>(-INFINITY);
};

// The nearest whole number from 0 to `last`, which is at most 255. NaN gives 0.
template <class Vector>
FRCNN_INLINE UnsignedOf<Vector> nearest_cell(Vector scaled, int last) {
  const Vector within = minimum(maximum(scaled, Vector{}), splat<Vector>(NumberOf<Vector>(last)));
  return UnsignedOf<Vector>(within + Format<NumberOf<Vector>>::kRounder) & 0xFF;
}

}  // namespace frcnn::cpu
