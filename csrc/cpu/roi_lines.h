// ROIAlign where a vector of channels would be mostly empty, or where the RoIs use little of the
// map. A line is one row of bins of one channel, and a vector holds kLanes lines of one RoI.
// Nothing is copied but the columns that this RoI touches.
#pragma once

#include "cpu/roi_taps.h"

namespace frcnn::cpu {

// Both leave the RoIs that pool to zeros alone.
void pool_by_lines(const RoiAlignArgs& x, const RoiPlan& plan, bool stream);
void spread_by_lines(const RoiAlignArgs& x, const RoiPlan& plan, double work, bool stream);

}  // namespace frcnn::cpu
