#pragma once

#include "common/proposals.h"

namespace frcnn {

// A score is exponential(logit - row maximum) / sum. So that every back end gets the same bits,
// column c adds to partial sum c % kSoftmaxStripes, in order, and the partial sums fold in halves:
// s[i] += s[i + 8], then 4, 2 and 1.
constexpr int kSoftmaxStripes = 16;

// Equal scores rank by proposal, then by class.
struct DetectionsArgs {
  DType type;
  const void* logits;        // (batch, n, classes + 1), background first
  const void* deltas;        // (batch, n, 4 * box_columns)
  const float* proposals;    // (batch, n, 4)
  const uint8_t* valid;      // (batch, n)
  const float* image_sizes;  // (batch, 2)
  float* boxes;              // (batch, max_output, 4): zero for padding
  float* scores;             // (batch, max_output): zero for padding
  int32_t* labels;           // (batch, max_output): 1 .. classes, 0 for padding
  int64_t batch, n, classes;
  int64_t box_columns;  // classes, or classes + 1 with an unused background box first
  float score_threshold;
  Coder coder;
  Selection selection;
};

}  // namespace frcnn
