#include "cpu/box_tree.h"

#include <array>

#include "cpu/extent.h"

namespace frcnn::cpu {
namespace {

template <class Vector>
FRCNN_INLINE BoxOf<Vector> each_min(const BoxOf<Vector>& a, const BoxOf<Vector>& b) {
  return {minimum(a.x1, b.x1), minimum(a.y1, b.y1), minimum(a.x2, b.x2), minimum(a.y2, b.y2)};
}

template <class Vector>
FRCNN_INLINE BoxOf<Vector> each_max(const BoxOf<Vector>& a, const BoxOf<Vector>& b) {
  return {maximum(a.x1, b.x1), maximum(a.y1, b.y1), maximum(a.x2, b.x2), maximum(a.y2, b.y2)};
}

// Each coordinate's extreme over the lanes, in every lane.
template <class Vector>
FRCNN_INLINE BoxOf<Vector> lowest(const BoxOf<Vector>& b) {
  return splat<Vector>(BoxOf<NumberOf<Vector>>{reduce_min(b.x1), reduce_min(b.y1), reduce_min(b.x2),
                                               reduce_min(b.y2)});
}

template <class Vector>
FRCNN_INLINE BoxOf<Vector> highest(const BoxOf<Vector>& b) {
  return splat<Vector>(BoxOf<NumberOf<Vector>>{reduce_max(b.x1), reduce_max(b.y1), reduce_max(b.x2),
                                               reduce_max(b.y2)});
}

// Moves bit i of a byte to bit 4 * i.
template <class Vector>
UnsignedOf<Vector> spread(Vector scaled) {
  auto v = nearest_cell(scaled, 255);
  v = (v | v << 12) & 0x000F000F;
  v = (v | v << 6) & 0x03030303;
  return (v | v << 3) & 0x11111111;
}

}  // namespace

// Orders boxes along a Z curve through (centre x, centre y, width, height), so that neighbours are
// alike. Boxes that share a code are ordered again on their own scale, so outliers do no harm.
// The order affects only the speed.
template <class Number>
void arrange(const BoxOf<Number>* boxes, Item* items, int64_t count) {
  using Vector = VectorOf<Number>;
  constexpr int kWidth = kLanesOf<Number>;
  const Buffer<BoxOf<Number>> own(count);
  for (int64_t i = 0; i < count; ++i) own[i] = boxes[index_of(items[i])];
  const auto place = [&](int64_t i) {  // In quarters, so that no difference overflows
    const BoxOf<Vector> b = load_boxes(own + i, count - i);
    const Vector x1 = b.x1 * 0.25f, y1 = b.y1 * 0.25f, x2 = b.x2 * 0.25f, y2 = b.y2 * 0.25f;
    return std::array<Vector, 4>{x1 + x2, y1 + y2, x2 - x1, y2 - y1};
  };
  Extent<Vector> extents[4];
  for (int64_t i = 0; i < count; i += kWidth) {
    const auto p = place(std::min(i, count - kWidth));
    for (int k = 0; k < 4; ++k) extents[k].add(p[k]);
  }
  Number from[4], widest = 0;
  for (int k = 0; k < 4; ++k) {
    const auto [low, high] = extents[k].range();
    from[k] = low, widest = maximum(high - low, widest);
  }
  for (int64_t i = 0; i < count; i += kWidth) {
    const auto p = place(i);
    UnsignedOf<Vector> code{};
    for (int k = 0; k < 4; ++k) code = code << 1 | spread((p[k] - from[k]) * (255 / widest));
    for (int lane = 0; lane < kWidth && i + lane < count; ++lane) {
      items[i + lane] = item(uint32_t(code[lane]), index_of(items[i + lane]));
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

template <class Number>
BoxTree<Number>::BoxTree(const BoxOf<Number>* boxes, int64_t count, float offset, bool by_distance)
    : boxes_(boxes),
      offset_(offset),
      by_distance_(by_distance),
      slots_(count),
      items_(count),
      leaves_(count / kWidth + 1),
      nodes_(count / (kWidth * (kWidth - 1)) + kMaxDepth),
      alive_(count / (kWidth - 1) + kMaxDepth) {
  int64_t used = 0;
  for (int64_t i = 0; i < count; ++i) {
    slots_[i] = -1;
    items_[used] = item(0, i);
    used += can_overlap(area(boxes[i], offset));
  }
  if (used == 0) return;
  if (used > kWidth) arrange(boxes, items_, used);

  int64_t width = ceil_div(used, kWidth);
  for (int64_t leaf = 0; leaf < width; ++leaf) {
    BoxOf<Number> members[kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      const int64_t slot =
          std::min(leaf * kWidth + lane, used - 1);  // Spare lanes repeat the last.
      members[lane] = boxes[index_of(items_[slot])];
      slots_[index_of(items_[slot])] = int32_t(slot);
    }
    leaves_[leaf] = load_pack(members, kWidth, offset);
    alive_[leaf] = first_lanes<Vector>(used - leaf * kWidth);
  }
  do {
    first_[depth_ + 1] = first_[depth_] + width;
    for (int64_t child = 0; child < width; ++child) {
      const int64_t parent = first_[depth_ + 1] + child / kWidth;
      const Ranges below = depth_ == 0 ? Ranges{leaves_[child].box, leaves_[child].box}
                                       : nodes_[first_[depth_] + child - first_[1]];
      const Ranges whole{lowest(below.low), highest(below.high)};
      Ranges& node = nodes_[parent - first_[1]];
      if (child % kWidth == 0) node = whole, alive_[parent] = first_lanes<Vector>(width - child);
      const IntOf<Vector> earlier = iota<Vector>() < int32_t(child % kWidth);
      node = {select(earlier, node.low, whole.low), select(earlier, node.high, whole.high)};
    }
    ++depth_, width = ceil_div(width, kWidth);
  } while (width > 1);
}

// Returns the node's children that are still alive.
template <class Number>
uint32_t BoxTree<Number>::clear(int level, int64_t node, const PackOf<Vector>& box,
                                Number threshold, Number floor) {
  const int64_t at = first_[level] + node;
  uint32_t alive = alive_[at];
  // Moving any edge of a box towards the same edge of another never lowers their IoU. So no box of
  // a child overlaps this one more than the nearest box within the child's ranges does.
  const Ranges& ranges = nodes_[at - first_[1]];
  const BoxOf<Vector> nearest = each_min(each_max(box.box, ranges.low), ranges.high);
  const Vector shared = intersection(box.box, nearest, offset_);
  const Vector joined = box.area + (area(nearest, offset_) - shared);
  const uint32_t near = alive & greater(shared, Vector{}) & ~greater(joined * floor, shared);
  for_each_bit(near, [&](int lane) {
    const int64_t child = node * kWidth + lane;
    const uint32_t left = level > 1 ? clear(level - 1, child, box, threshold, floor)
                                    : alive_[child] &=
                                      ~overlapping(box, leaves_[child], offset_,
                                                   splat<Vector>(threshold), by_distance_);
    alive &= ~(uint32_t(left == 0) << lane);
  });
  return alive_[at] = alive;
}

template <class Number>
void BoxTree<Number>::remove_overlaps(int64_t index, Number threshold) {
  if (slots_[index] < 0) return;
  remove(index);
  const BoxOf<Number>& b = boxes_[index];
  // The margin covers rounding wherever it is relative. It is not at the ends of the float range,
  // or where the offset cancels a side: then every child that touches the box is visited.
  const Number size = area(b, offset_);
  const bool ordinary = size > 1e-24f && size < 1e30f && threshold > 1e-6f && b.x2 - b.x1 > -0.5f &&
                        b.y2 - b.y1 > -0.5f;
  clear(depth_, 0, splat_pack(b, offset_), threshold, ordinary ? threshold * 0.9999f : 0);
}

template void arrange(const BoxOf<float>*, Item*, int64_t);
template void arrange(const BoxOf<double>*, Item*, int64_t);
template class BoxTree<float>;
template class BoxTree<double>;

}  // namespace frcnn::cpu
