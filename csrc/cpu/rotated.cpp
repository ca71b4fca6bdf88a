// Upright envelopes rule out most pairs. The others are queued, so that their IoUs fill vectors.
#include "common/rotated.h"

#include "cpu/box_tree.h"
#include "cpu/nms.h"

namespace frcnn::cpu {
namespace {

constexpr int kWidth = kLanesOf<double>;

FRCNN_INLINE Rotated lane_of(const RotatedOf<VD>& b, int i) {
  return {b.x[i], b.y[i], b.half_width[i], b.half_height[i], b.cos[i], b.sin[i]};
}

// A vector of member(0), member(1) and so on, built in registers.
template <class Member, int... kLane>
FRCNN_INLINE VD vector_of(const Member& member, std::integer_sequence<int, kLane...>) {
  return VD{member(kLane)...};
}

FRCNN_INLINE RotatedOf<VD> gather(const Rotated* boxes, const int32_t* indices) {
  const auto field = [&](double Rotated::* f) {
    return vector_of([&](int i) { return boxes[indices[i]].*f; }, Lanes<VD>{});
  };
  return {field(&Rotated::x),           field(&Rotated::y),   field(&Rotated::half_width),
          field(&Rotated::half_height), field(&Rotated::cos), field(&Rotated::sin)};
}

// Reads the rows row(0) to row(count - 1), and their envelopes in vectors if those are wanted.
template <class T, class Row>
void read_rotated(const T* rows, int64_t count, const Row& row, Rotated* boxes,
                  BoxOf<VD>* envelopes = nullptr) {
  for (int64_t first = 0; first < count; first += kWidth) {
    const T* own[kWidth];
    for (int i = 0; i < kWidth; ++i) own[i] = rows + 5 * row(std::min(first + i, count - 1));
    VD numbers[5];
    for (int k = 0; k < 5; ++k) {
      numbers[k] = vector_of([&](int i) { return double(to_number(own[i][k])); }, Lanes<VD>{});
    }
    const RotatedOf<VD> pack = rotated_box(numbers);
    for (int i = 0; i < kWidth && first + i < count; ++i) boxes[first + i] = lane_of(pack, i);
    if (envelopes) envelopes[first / kWidth] = envelope(pack);
  }
}

// Calls sink(i, j, IoU of a[i] and b[j]) for each pair that is added, by the next finish().
template <class Sink>
class PairQueue {
 public:
  PairQueue(const Rotated* a, const Rotated* b, Sink sink) : a_(a), b_(b), sink_(sink) {}

  FRCNN_INLINE void add(int64_t i, int64_t j) {
    first_[count_] = int32_t(i), second_[count_] = int32_t(j);
    if (++count_ == kCapacity) finish();
  }

  void finish() {
    for (int spare = count_; spare % kWidth; ++spare) first_[spare] = second_[spare] = 0;
    for (int at = 0; at < count_; at += kWidth) {
      store(overlaps_ + at, frcnn::rotated_iou(gather(a_, first_ + at), gather(b_, second_ + at)));
    }
    for (int at = 0; at < count_; ++at) sink_(first_[at], second_[at], overlaps_[at]);
    count_ = 0;
  }

 private:
  static constexpr int kCapacity = 128;
  const Rotated *a_, *b_;
  Sink sink_;
  int32_t first_[kCapacity], second_[kCapacity];
  double overlaps_[kCapacity];
  int count_ = 0;
};

constexpr double kMargin = 0.999;  // Far above any rounding, so no test rules out a true pair.

// What the envelope of another box must satisfy if their IoU is to be above t. It shares t of this
// box's area. And from t = 1/2 on, the other's centre lies in this box scaled by (1 - t) / t: the
// intersection and its mirror image about that centre both fit in the other box, so they overlap by
// (2t - 1) / t of this box's area, as then do this box and its own mirror image.
class Reach {
 public:
  Reach(Rotated box, double t)
      : envelope_(splat<VD>(envelope(box))), least_(splat<VD>(area(box) * t * kMargin)) {
    const double scale = 1 / (t * kMargin) - 1;
    box.half_width *= scale, box.half_height *= scale;
    centres_ = splat<VD>(t >= 0.5 ? envelope(box)
                                  : BoxOf<double>{-INFINITY, -INFINITY, INFINITY, INFINITY});
  }

  FRCNN_INLINE uint32_t operator()(const BoxOf<VD>& low, const BoxOf<VD>& high) const {
    return greater(intersection(envelope_, {low.x1, low.y1, high.x2, high.y2}, 0), least_) &
           at_least((high.x1 + high.x2) * 0.5, centres_.x1) &
           at_least((high.y1 + high.y2) * 0.5, centres_.y1) &
           at_least(centres_.x2, (low.x1 + low.x2) * 0.5) &
           at_least(centres_.y2, (low.y1 + low.y2) * 0.5);
  }

 private:
  BoxOf<VD> envelope_, centres_;
  VD least_;
};

template <class T>
void rotated_iou_of(const RotatedIouArgs& x) {
  if (x.n == 0 || x.m == 0) return;
  const auto in_order = [](int64_t i) { return i; };
  const Buffer<Rotated> columns(x.m);
  const Buffer<BoxOf<VD>> envelopes(ceil_div(x.m, kWidth));
  read_rotated(static_cast<const T*>(x.b), x.m, in_order, columns, envelopes);

  constexpr int64_t kRows = 32, kTile = 512;  // A tile of columns stays in the first-level cache.
  parallel_ranges(x.n, kRows, double(x.n) * double(x.m + 10), [&](int64_t begin, int64_t end) {
    Rotated rows[kRows];
    read_rotated(static_cast<const T*>(x.a) + 5 * begin, end - begin, in_order, rows);
    T* const out = static_cast<T*>(x.out) + begin * x.m;
    PairQueue pairs(rows, columns, [&](int64_t i, int64_t j, double overlap) {
      assign(out[i * x.m + j], NumberOf<T>(overlap));
    });
    for (int64_t left = 0; left < x.m; left += kTile) {
      const int64_t right = std::min(left + kTile, x.m);
      for (int64_t i = 0; i < end - begin; ++i) {
        memset(static_cast<void*>(out + i * x.m + left), 0, size_t(right - left) * sizeof(T));
        const BoxOf<VD> own = splat<VD>(envelope(rows[i]));
        for (int64_t first = left; first < right; first += 32) {  // A word of bits to a branch
          uint32_t near = 0;
          for (int64_t j = first; j < std::min(first + 32, right); j += kWidth) {
            const BoxOf<VD>& e = envelopes[j / kWidth];
            near |= (greater(minimum(e.x2, own.x2), maximum(e.x1, own.x1)) &
                     greater(minimum(e.y2, own.y2), maximum(e.y1, own.y1)))
                    << (j - first);
          }
          if (right - first < 32) near &= (1u << (right - first)) - 1;
          for_each_bit(near, [&](int bit) { pairs.add(i, first + bit); });
        }
      }
    }
    pairs.finish();
  });
}

template <class T>
void rotated_nms_of(const NmsArgs& x) {
  const T *rows = static_cast<const T*>(x.boxes), *scores = static_cast<const T*>(x.scores);
  const auto score = [scores](int64_t i) { return to_number(scores[i]); };
  const auto is_nan = [](T value) { return std::isnan(to_number(value)); };
  const Buffer<Item> order(x.n);
  int64_t count = 0;
  for (int64_t i = 0; i < x.n; ++i) {
    order[count] = item(descending_key(score(i)), i);
    count += !is_nan(scores[i]) && std::none_of(rows + 5 * i, rows + 5 * i + 5, is_nan);
  }
  sort_best(order, count, count, score);
  const Buffer<Rotated> boxes(count);
  read_rotated(rows, count, [&](int64_t i) { return index_of(order[i]); }, boxes);
  keep_best(x, order, boxes.data(), count);
}

}  // namespace

int64_t suppress(const Rotated* boxes, int64_t count, const Suppression& rule, int32_t* kept) {
  const Buffer<BoxOf<double>> envelopes(count);
  for (int64_t i = 0; i < count; ++i) envelopes[i] = envelope(boxes[i]);
  BoxTree tree(envelopes.data(), count, 0);
  PairQueue pairs(boxes, boxes, [&](int64_t worse, int64_t, double overlap) {
    if (overlap > rule.iou_threshold) tree.remove(worse);
  });
  const double share = rule.iou_threshold * kMargin;
  int64_t total = 0;
  for (int64_t i = 0; i < count && total < rule.limit; ++i) {
    if (!tree.present(i)) continue;
    kept[total++] = int32_t(i);
    if (rule.iou_threshold >= 1) continue;
    tree.remove(i);
    const double own = area(boxes[i]);
    tree.for_each_passing(Reach(boxes[i], rule.iou_threshold), [&](int64_t j) {
      const double other = area(boxes[j]);
      if ((other >= share * own) & (own >= share * other)) pairs.add(j, i);
    });
    pairs.finish();
  }
  return total;
}

void rotated_iou(const RotatedIouArgs& x) {
  with_box_storage(x.type, [&](auto stored) { rotated_iou_of<decltype(stored)>(x); });
}

void rotated_nms(const NmsArgs& x) {
  with_box_storage(x.type, [&](auto stored) { rotated_nms_of<decltype(stored)>(x); });
}

void rotated_nms_padded(const NmsArgs& x) { rotated_nms(x); }

FRCNN_CPU_KERNEL(rotated_iou)
FRCNN_CPU_KERNEL(rotated_nms)
FRCNN_CPU_KERNEL(rotated_nms_padded)

}  // namespace frcnn::cpu
