#include "cpu/nms.h"

#include <vector>

#include "cpu/box_tree.h"
#include "cpu/nms_sieve.h"

namespace frcnn::cpu {
namespace {

// Up to this many kept boxes, a scan of them all is quicker than a tree.
constexpr int64_t kScanned = 96 * kLanes;
// Between these, a sieve is quicker than either. At low thresholds it lets most pairs through.
constexpr int64_t kFewestSieved = 12 * kLanes, kMostSieved = 3000 * kLanes;
constexpr double kLowestSieved = 0.2;

// Tests each box against those kept so far, and leaves at the first that suppresses it.
template <class Number>
int64_t by_scan(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule, int32_t* kept) {
  using Vector = VectorOf<Number>;
  constexpr int kWidth = kLanesOf<Number>;
  PackOf<Vector> packs[kScanned / kWidth];
  const Vector threshold = splat<Vector>(Number(rule.iou_threshold));
  int64_t total = 0;
  for (int64_t i = 0; i < count && total < rule.limit; ++i) {
    const PackOf<Vector> box = splat_pack(boxes[i], rule.offset);
    int64_t j = 0;
    while (j < total &&
           !overlapping(box, packs[j / kWidth], rule.offset, threshold, rule.by_distance)) {
      j += kWidth;
    }
    if (j < total) continue;
    // Whole vectors are written, since a vector load stalls on a recent store to one lane. Later
    // lanes repeat the box until they get their own.
    PackOf<Vector>& p = packs[total / kWidth];
    if (total % kWidth == 0) p = box;
    const IntOf<Vector> old = iota<Vector>() < int32_t(total % kWidth);
    p = {select(old, p.box, box.box), old ? p.area : box.area};
    kept[total++] = int32_t(i);
  }
  return total;
}

// Each kept box removes its overlaps from a tree, so a suppressed box costs next to nothing.
template <class Number>
int64_t by_tree(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule, int32_t* kept) {
  BoxTree<Number> tree(boxes, count, rule.offset, rule.by_distance);
  const Number threshold = Number(rule.iou_threshold);
  int64_t total = 0;
  for (int64_t i = 0; i < count && total < rule.limit; ++i) {
    if (!tree.present(i)) continue;
    kept[total++] = int32_t(i);
    if (threshold < 1) tree.remove_overlaps(i, threshold);
  }
  return total;
}

// Small numbers that are equal exactly where the classes are.
void number_classes(const int64_t* classes, const Item* order, int64_t count, uint32_t* numbers) {
  bool narrow = true;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t id = classes[index_of(order[i])];
    numbers[i] = uint32_t(id), narrow &= id == int32_t(id);
  }
  if (narrow) return;
  std::vector<int64_t> ids(count);
  for (int64_t i = 0; i < count; ++i) ids[i] = classes[index_of(order[i])];
  std::sort(ids.begin(), ids.end());
  for (int64_t i = 0; i < count; ++i) {
    const auto first = std::lower_bound(ids.begin(), ids.end(), classes[index_of(order[i])]);
    numbers[i] = uint32_t(first - ids.begin());
  }
}

}  // namespace

template <class Number>
int64_t suppress(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule,
                 int32_t* kept) {
  const int64_t most = std::min(count, rule.limit);
  if (most > kFewestSieved && most <= kMostSieved && rule.iou_threshold >= kLowestSieved) {
    if (const int64_t total = by_sieve(boxes, count, rule, kept); total >= 0) return total;
  }
  return most <= kScanned ? by_scan(boxes, count, rule, kept) : by_tree(boxes, count, rule, kept);
}

template <class Shape>
int64_t suppress_by_class(const Shape* boxes, const uint32_t* classes, int64_t count,
                          const Suppression& rule, int32_t* kept) {
  const Buffer<Item> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = item(classes[i], i);
  sort_items(order, count);
  const Buffer<Shape> grouped(count);
  const Buffer<int32_t> starts(count + 1);
  const Buffer<uint8_t> is_kept(count);
  int64_t groups = 0;
  for (int64_t i = 0; i < count; ++i) {
    grouped[i] = boxes[index_of(order[i])];
    is_kept[i] = 0;
    starts[groups] = int32_t(i);
    groups += i == 0 || key_of(order[i]) != key_of(order[i - 1]);
  }
  starts[groups] = int32_t(count);

  Suppression each = rule;
  each.limit = std::min(rule.limit, rule.class_limit);
  const Buffer<int32_t> local(count), totals(groups);
  parallel_ranges(groups, groups / 64 + 1, 15.0 * double(count), [&](int64_t begin, int64_t end) {
    for (int64_t g = begin; g < end; ++g) {
      const int64_t first = starts[g];
      totals[g] = int32_t(suppress(grouped + first, starts[g + 1] - first, each, local + first));
    }
  });
  for (int64_t g = 0; g < groups; ++g) {
    const int64_t first = starts[g];
    for (int64_t i = 0; i < totals[g]; ++i) is_kept[index_of(order[first + local[first + i]])] = 1;
  }
  int64_t total = 0;
  for (int64_t i = 0; i < count && total < rule.limit; ++i) {
    kept[total] = int32_t(i);
    total += is_kept[i];
  }
  return total;
}

template <class Shape>
void keep_best(const NmsArgs& x, const Item* order, const Shape* boxes, int64_t count) {
  const Suppression rule{x.iou_threshold, x.offset, std::min(x.max_output, count)};
  const Buffer<int32_t> kept(rule.limit);
  if (x.classes) {
    const Buffer<uint32_t> classes(count);
    number_classes(x.classes, order, count, classes);
    count = suppress_by_class(boxes, classes, count, rule, kept);
  } else {
    count = suppress(boxes, count, rule, kept);
  }
  for (int64_t i = 0; i < count; ++i) x.keep[i] = index_of(order[kept[i]]);
  *x.count = count;
  std::fill(x.keep + *x.count, x.keep + x.max_output, -1);
}

template void keep_best(const NmsArgs&, const Item*, const Rotated*, int64_t);
template int64_t suppress(const Box*, int64_t, const Suppression&, int32_t*);
template int64_t suppress_by_class(const Box*, const uint32_t*, int64_t, const Suppression&,
                                   int32_t*);

namespace {

template <class T>
bool any_nan(const T* values, int64_t count) {
  IntOf<VectorOf<T>> found{};
  const auto note = [&](VectorOf<T> v) { found |= v != v; };
  int64_t i = 0;
  for (; i + kLanesOf<T> <= count; i += kLanesOf<T>) note(load(values + i));
  note(load(values + i, count - i));
  return bits(found);
}

template <class T>
void nms_of(const NmsArgs& x) {
  const T *given = static_cast<const T*>(x.boxes), *scores = static_cast<const T*>(x.scores);
  const auto score = [scores](int64_t i) { return to_number(scores[i]); };
  const Buffer<Item> order(x.n);
  int64_t count = x.n;
  for (int64_t i = 0; i < count; ++i) order[i] = item(descending_key(score(i)), i);
  if (any_nan(given, 4 * count) || any_nan(scores, count)) {
    const auto lacking = [&](Item i) {
      return std::isnan(score(index_of(i))) || has_nan(read_box(given + 4 * index_of(i)));
    };
    count = std::remove_if(order.data(), order + count, lacking) - order;
  }
  sort_best(order, count, count, score);
  const Buffer<BoxOf<NumberOf<T>>> boxes(count);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) boxes[i] = read_box(given + 4 * index_of(order[i]));
  keep_best(x, order, boxes.data(), count);
}

template <class T>
void nms_with_mask_of(const NmsWithMaskArgs& x) {
  const T* rows = static_cast<const T*>(x.rows);
  const auto score = [rows](int64_t i) { return to_number(rows[5 * i + 4]); };
  const Buffer<Item> order(x.n);
  for (int64_t i = 0; i < x.n; ++i) order[i] = item(descending_key(score(i)), i);
  sort_best(order, x.n, x.n, score);
  const Buffer<BoxOf<NumberOf<T>>> boxes(x.n);
  const Buffer<int32_t> row_of(x.n), kept(x.n);
  int64_t count = 0;
  for (int64_t i = 0; i < x.n; ++i) {
    const T* row = rows + 5 * index_of(order[i]);
    memcpy(static_cast<T*>(x.sorted) + 5 * i, row, 5 * sizeof(T));
    const auto box = read_box(row);
    boxes[count] = box, row_of[count] = x.index[i] = int32_t(i);
    count += !has_nan(box) && !std::isnan(to_number(row[4]));
  }
  std::fill_n(x.mask, x.n, 0);
  const int64_t total = suppress(boxes.data(), count, {x.iou_threshold, 0, count}, kept);
  for (int64_t i = 0; i < total; ++i) x.mask[row_of[kept[i]]] = 1;
}

}  // namespace

void nms(const NmsArgs& x) {
  with_box_storage(x.type, [&](auto stored) { nms_of<decltype(stored)>(x); });
}

void nms_with_mask(const NmsWithMaskArgs& x) {
  with_box_storage(x.type, [&](auto stored) { nms_with_mask_of<decltype(stored)>(x); });
}

FRCNN_CPU_KERNEL(nms)
FRCNN_CPU_KERNEL(nms_with_mask)

}  // namespace frcnn::cpu
