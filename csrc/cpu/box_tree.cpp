#include "cpu/box_tree.h"

namespace frcnn::cpu {
namespace {

// Moves bit i of a byte to bit 4 * i.
VU spread(V scaled) {
  VU v = VU(minimum(maximum(scaled, V{}), splat<V>(255)) + kRounder) & 0xFF;
  v = (v | v << 12) & 0x000F000F;
  v = (v | v << 6) & 0x03030303;
  return (v | v << 3) & 0x11111111;
}

}  // namespace

// Orders boxes along a Z curve through (centre x, centre y, width, height), so that neighbours are
// alike. Boxes that share a code are ordered again on their own scale, so outliers do no harm.
// The order affects only the speed.
void arrange(const Box* boxes, Item* items, int64_t count) {
  const Buffer<Box> own(count);
  for (int64_t i = 0; i < count; ++i) own[i] = boxes[index_of(items[i])];
  const auto place = [&](int64_t i) {
    const BoxOf<V> b = load_boxes(own + i, count - i);
    const V w = b.x2 - b.x1, h = b.y2 - b.y1;
    return BoxOf<V>{b.x1 + w * 0.5f, b.y1 + h * 0.5f, w * 0.5f, h * 0.5f};
  };
  BoxOf<V> low = splat<V>(Box{INFINITY, INFINITY, INFINITY, INFINITY});
  BoxOf<V> high = splat<V>(Box{-INFINITY, -INFINITY, -INFINITY, -INFINITY});
  for (int64_t i = 0; i < count; i += kLanes) {
    const BoxOf<V> p = place(std::min(i, count - kLanes));
    low = {minimum(p.x1, low.x1), minimum(p.y1, low.y1), minimum(p.x2, low.x2),
           minimum(p.y2, low.y2)};
    high = {maximum(p.x1, high.x1), maximum(p.y1, high.y1), maximum(p.x2, high.x2),
            maximum(p.y2, high.y2)};
  }
  const Box from{reduce_min(low.x1), reduce_min(low.y1), reduce_min(low.x2), reduce_min(low.y2)};
  const float scale = 255 / reduce_max(maximum(maximum(high.x1 - from.x1, high.y1 - from.y1),
                                               maximum(high.x2 - from.x2, high.y2 - from.y2)));
  for (int64_t i = 0; i < count; i += kLanes) {
    const BoxOf<V> p = place(i);
    const VU code = spread((p.x1 - from.x1) * scale) << 3 | spread((p.y1 - from.y1) * scale) << 2 |
                    spread((p.x2 - from.x2) * scale) << 1 | spread((p.y2 - from.y2) * scale);
    for (int lane = 0; lane < kLanes && i + lane < count; ++lane) {
      items[i + lane] = item(code[lane], index_of(items[i + lane]));
    }
  }
  sort_items(items, count);
  if (key_of(items[0]) == key_of(items[count - 1])) return;
  constexpr int64_t kCrowded = 64;
  for (int64_t i = 0; i + kCrowded < count; ++i) {
    if (key_of(items[i]) != key_of(items[i + kCrowded])) continue;
    int64_t end = i + kCrowded;
    while (end < count && key_of(items[end]) == key_of(items[i])) ++end;
    arrange(boxes, items + i, end - i);
    i = end - 1;
  }
}

BoxTree::BoxTree(const Box* boxes, int64_t count, float offset)
    : boxes_(boxes),
      offset_(offset),
      slots_(count),
      leaves_(count / kLanes + 1),
      nodes_(count / (kLanes * (kLanes - 1)) + kMaxDepth),
      alive_(count / (kLanes - 1) + kMaxDepth) {
  const Buffer<Item> items(count);
  int64_t used = 0;
  for (int64_t i = 0; i < count; ++i) {
    slots_[i] = -1;
    items[used] = item(0, i);
    used += can_overlap(area(boxes[i], offset));
  }
  if (used == 0) return;
  if (used > kLanes) arrange(boxes, items, used);

  int64_t width = ceil_div(used, kLanes);
  for (int64_t leaf = 0; leaf < width; ++leaf) {
    Box members[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t slot =
          std::min(leaf * kLanes + lane, used - 1);  // Spare lanes repeat the last.
      members[lane] = boxes[index_of(items[slot])];
      slots_[index_of(items[slot])] = int32_t(slot);
    }
    leaves_[leaf] = load_pack(members, kLanes, offset);
    alive_[leaf] = first_lanes(used - leaf * kLanes);
  }
  do {
    first_[depth_ + 1] = first_[depth_] + width;
    for (int64_t child = 0; child < width; ++child) {
      const int64_t parent = first_[depth_ + 1] + child / kLanes;
      BoundsOf<V>& node = nodes_[parent - first_[1]];
      if (child % kLanes == 0) node = no_bounds<V>(), alive_[parent] = first_lanes(width - child);
      set_lane(node, child % kLanes,
               reduce_bounds(depth_ == 0 ? merge(leaves_[child], no_bounds<V>())
                                         : nodes_[first_[depth_] + child - first_[1]]));
    }
    ++depth_, width = ceil_div(width, kLanes);
  } while (width > 1);
}

// Returns the node's children that are still alive.
uint32_t BoxTree::clear(int level, int64_t node, const BoxPack& box, float threshold) {
  const int64_t at = first_[level] + node;
  uint32_t alive = alive_[at];
  const uint32_t near = alive & reaching(box, nodes_[at - first_[1]], threshold, offset_);
  for_each_bit(near, [&](int lane) {
    const int64_t child = node * kLanes + lane;
    const uint32_t left = level > 1 ? clear(level - 1, child, box, threshold)
                                    : alive_[child] &= ~greater(iou(box, leaves_[child], offset_),
                                                                splat<V>(threshold));
    alive &= ~(uint32_t(left == 0) << lane);
  });
  return alive_[at] = alive;
}

void BoxTree::remove_overlaps(int64_t index, float threshold) {
  const int32_t slot = slots_[index];
  if (slot < 0) return;
  alive_[slot / kLanes] &= ~(1u << slot % kLanes);
  clear(depth_, 0, splat_pack(boxes_[index], offset_), threshold);
}

}  // namespace frcnn::cpu
