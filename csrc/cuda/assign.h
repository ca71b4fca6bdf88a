#pragma once

#include "common/assign.h"
#include "cuda/launcher.h"

namespace frcnn::cuda {

struct Assignment {
  const float* anchors;  // (n, 4), or (batch, n, 4) for proposals
  bool proposals;        // If so, the ground-truth rows go first in `assigned`, each to itself.
  int64_t n;
  GroundTruth truth;
  AssignRule rule;
  const uint8_t* valid;      // (batch, n), or null
  const float* image_sizes;  // (batch, 2), or null. Anchors more than `border` outside are ignored.
  float border;
  int32_t* assigned;  // (batch, n), or (batch, truth.count + n) for proposals
};

void assign(Launcher& gpu, const Assignment& job);

}  // namespace frcnn::cuda
