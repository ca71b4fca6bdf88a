#pragma once

#include "common/types.h"

namespace frcnn {

struct SumOfSquaresArgs {
  const float* values;  // (n,)
  float* sum;           // (1,)
  int64_t n;
};

struct SgdUpdateArgs {
  float* weights;         // (n,), changed in place
  float* velocity;        // (n,), changed in place
  const float* gradient;  // (n,)
  const float* factors;   // learning rate, momentum, weight decay, gradient scale
  int64_t n;
};

struct AdamwUpdateArgs : SgdUpdateArgs {
  float* squares;  // (n,), changed in place. `factors` goes on with its momentum and a correction.
};

}  // namespace frcnn
