// A tree over fixed boxes, from which all that overlap a given box can be removed quickly. A leaf
// holds kLanes similar boxes, and a node the ranges of kLanes children.
#pragma once

#include "cpu/kernels.h"
#include "cpu/sort.h"

namespace frcnn::cpu {

// Reorders more than kLanes items, which index `boxes`, so that neighbours are alike.
void arrange(const Box* boxes, Item* items, int64_t count);

// The lowest and highest value of each coordinate in a set of boxes.
struct Ranges {
  BoxOf<V> low, high;
};

class BoxTree {
 public:
  // Boxes that can overlap nothing stay outside the tree, and count as present for good.
  BoxTree(const Box* boxes, int64_t count, float offset);

  bool present(int64_t index) const {
    const int32_t slot = slots_[index];
    return slot < 0 || alive_[slot / kLanes] >> slot % kLanes & 1;
  }

  // Removes the box, and every box whose IoU with it is above the threshold.
  void remove_overlaps(int64_t index, float threshold);

 private:
  static constexpr int kMaxDepth = 17;

  uint32_t clear(int level, int64_t node, const BoxPack& box, float threshold, float floor);

  const Box* boxes_;
  float offset_;
  int depth_ = 0;                  // The root's level. Leaves are level 0.
  int64_t first_[kMaxDepth] = {};  // Where each level starts in alive_.
  Buffer<int32_t> slots_;
  Buffer<BoxPack> leaves_;
  Buffer<Ranges> nodes_;    // Level 1 first.
  Buffer<uint32_t> alive_;  // A bit for each child that may still hold a box.
};

}  // namespace frcnn::cpu
