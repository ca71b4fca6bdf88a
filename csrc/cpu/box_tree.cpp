#include "cpu/box_tree.h"

namespace frcnn::cpu {
namespace {

FRCNN_INLINE BoxOf<V> each_min(const BoxOf<V>& a, const BoxOf<V>& b) {
  return {minimum(a.x1, b.x1), minimum(a.y1, b.y1), minimum(a.x2, b.x2), minimum(a.y2, b.y2)};
}

FRCNN_INLINE BoxOf<V> each_max(const BoxOf<V>& a, const BoxOf<V>& b) {
  return {maximum(a.x1, b.x1), maximum(a.y1, b.y1), maximum(a.x2, b.x2), maximum(a.y2, b.y2)};
}

// Each coordinate's extreme over the lanes, in every lane.
FRCNN_INLINE BoxOf<V> lowest(const BoxOf<V>& b) {
  return splat<V>(Box{reduce_min(b.x1), reduce_min(b.y1), reduce_min(b.x2), reduce_min(b.y2)});
}

FRCNN_INLINE BoxOf<V> highest(const BoxOf<V>& b) {
  return splat<V>(Box{reduce_max(b.x1), reduce_max(b.y1), reduce_max(b.x2), reduce_max(b.y2)});
}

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
  BoxOf<V> low = place(0), high = low;
  for (int64_t i = kLanes; i < count; i += kLanes) {
    const BoxOf<V> p = place(std::min(i, count - kLanes));
    low = each_min(p, low), high = each_max(p, high);
  }
  const BoxOf<V> from = lowest(low);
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
      const Ranges below = depth_ == 0 ? Ranges{leaves_[child].box, leaves_[child].box}
                                       : nodes_[first_[depth_] + child - first_[1]];
      const Ranges whole{lowest(below.low), highest(below.high)};
      Ranges& node = nodes_[parent - first_[1]];
      if (child % kLanes == 0) node = whole, alive_[parent] = first_lanes(width - child);
      const VI earlier = iota() < int32_t(child % kLanes);
      node = {select(earlier, node.low, whole.low), select(earlier, node.high, whole.high)};
    }
    ++depth_, width = ceil_div(width, kLanes);
  } while (width > 1);
}

// Returns the node's children that are still alive.
uint32_t BoxTree::clear(int level, int64_t node, const BoxPack& box, float threshold, float floor) {
  const int64_t at = first_[level] + node;
  uint32_t alive = alive_[at];
  // Moving any edge of a box towards the same edge of another never lowers their IoU. So no box of
  // a child overlaps this one more than the nearest box within the child's ranges does.
  const Ranges& ranges = nodes_[at - first_[1]];
  const BoxOf<V> nearest = each_min(each_max(box.box, ranges.low), ranges.high);
  const V shared = intersection(box.box, nearest, offset_);
  const V joined = box.area + (area(nearest, offset_) - shared);
  const uint32_t near = alive & greater(shared, V{}) & ~greater(joined * floor, shared);
  for_each_bit(near, [&](int lane) {
    const int64_t child = node * kLanes + lane;
    const uint32_t left = level > 1 ? clear(level - 1, child, box, threshold, floor)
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
  const Box& b = boxes_[index];
  // The margin covers rounding wherever it is relative. It is not at the ends of the float range,
  // or where the offset cancels a side: then every child that touches the box is visited.
  const float size = area(b, offset_);
  const bool ordinary = size > 1e-24f && size < 1e30f && threshold > 1e-6f && b.x2 - b.x1 > -0.5f &&
                        b.y2 - b.y1 > -0.5f;
  clear(depth_, 0, splat_pack(b, offset_), threshold, ordinary ? threshold * 0.9999f : 0);
}

}  // namespace frcnn::cpu
