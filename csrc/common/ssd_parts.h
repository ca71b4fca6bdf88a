// The steps of ssd.h as ops of their own, on a stored matrix of IoUs. A match is a column of that
// matrix or kUnmatched. A sample is 1 for a positive, -1 for a negative and 0 for neither.
#pragma once

#include "common/ssd.h"

namespace frcnn {

struct BoxFormArgs {
  DType type;
  const void* from;  // (n, 4)
  void* to;          // (n, 4)
  int64_t n;
};

struct Matrices {
  const float* values;  // (batch, rows, columns)
  int64_t batch, rows, columns;

  const float* row(int64_t image, int64_t index) const {
    return values + (image * rows + index) * columns;
  }
};

struct BipartiteMatchingArgs {
  Matrices scores;
  int32_t* row_to_column;  // (batch, rows)
  int32_t* column_to_row;  // (batch, columns)
  float threshold;
  bool ascending;
};

struct MatchArgs {
  Matrices ious;
  int32_t* matches;  // (batch, rows)
  float threshold;
  bool share_max;  // Bipartite matching only.
};

struct HardNegativesArgs {
  DType type;
  const int32_t* matches;  // (batch, rows)
  const void* cls_preds;   // (batch, rows, columns)
  Matrices ious;
  int32_t* samples;  // (batch, rows)
  int64_t columns, min_samples;
  float ratio, thresh;
};

struct Matching {
  const int32_t *samples, *matches;  // (batch, n)
  int64_t batch, n, count;           // A positive's match is below count.
};

struct EncodeClassesArgs {
  Matching matching;
  const int32_t* gt_ids;  // (batch, count)
  int32_t* targets;       // (batch, n)
  int32_t ignore_label;
};

struct EncodeMatchesArgs {
  Matching matching;
  const float* anchors;    // (n, 4): corners
  const float* gt_boxes;   // (batch, count, 4)
  float *targets, *masks;  // (batch, n, 4)
  Coder coder;
};

}  // namespace frcnn
