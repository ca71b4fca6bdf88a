// One pass finds each row's best score. Greedy suppression decides each box from better ones alone,
// so only the candidates above a cut are then gathered, from the rows that reach it. The cut is
// lowered only if they do not fill the output, and what the kept ones suppress is then left out.
#include "common/dense_detections.h"

#include <memory>
#include <vector>

#include "cpu/nms.h"
#include "cpu/score_cut.h"

namespace frcnn::cpu {
namespace {

constexpr int64_t kScoresPerTask = 65536;

// NaN is passed over.
template <class T>
FRCNN_INLINE float best_score(const T* scores, int64_t count) {
  V top = splat<V>(-INFINITY);
  if (count < kLanes)
    return reduce_max(iota() < int32_t(count) ? maximum(load(scores, count), top) : top);
  for (int64_t i = 0; i + kLanes < count; i += kLanes) top = maximum(load(scores + i), top);
  return reduce_max(maximum(load(scores + count - kLanes), top));
}

// For rows of the whole batch. A row that its objectness rules out is not read.
template <class T>
void find_tops(const DenseDetectionsArgs x, int64_t begin, int64_t end, float* tops) {
  const auto best = [&](int64_t row) {
    return best_score(static_cast<const T*>(x.scores) + x.first_score(row), x.classes);
  };
  if (!x.objectness) {
    for (int64_t row = begin; row < end; ++row) tops[row] = best(row);
    return;
  }
  for (int64_t row = begin; row < end; row += kLanes) {
    store(tops + row, splat<V>(-INFINITY), end - row);
    const V factors = load(x.objectness + row, end - row);
    for_each_bit(greater(factors, splat<V>(x.least_objectness())), [&](int lane) {
      tops[row + lane] = maximum(best(row + lane) * factors[lane], -INFINITY);
    });
  }
}

// What the boxes kept so far rule out among the worse candidates, which then need no sorting.
class Winners {
 public:
  // Beyond this many, testing every row against them costs more than it saves.
  static constexpr int64_t kMost = 2048;

  // `kept` are all that suppression leaves of the candidates up to `last`.
  Winners(const DenseDetectionsArgs& x, int64_t image, const Item* kept, int64_t count, Item last)
      : last(last), x_(x), count_(count), boxes_(count), columns_(count), barred_(x.classes, -1) {
    std::vector<int64_t> totals(x.classes);
    for (int64_t i = 0; i < count; ++i) {
      boxes_[i] = read_box(x.boxes + 4 * (image * x.n + index_of(kept[i]) / x.classes));
      const int32_t column = columns_[i] = int32_t(index_of(kept[i]) % x.classes);
      if (++totals[column] == x.max_per_class && !x.agnostic) barred_[column] = INT32_MAX;
    }
  }

  // Whether any class of the row can still be kept. Rows must ascend.
  bool admit(int64_t row, const Box& box) {
    const BoxPack own = splat_pack(box, x_.offset);
    for (int64_t i = 0; i < count_; i += kLanes) {
      const uint32_t hits = overlapping(own, load_pack(boxes_ + i, count_ - i, x_.offset),
                                        x_.offset, splat<V>(x_.iou_threshold), x_.by_distance) &
                            first_lanes(count_ - i);
      if (hits && x_.agnostic) return false;
      for_each_bit(hits, [&](int lane) {
        int32_t& until = barred_[columns_[i + lane]];
        until = std::max(until, int32_t(row));
      });
    }
    return true;
  }

  // Which of a vector of the admitted row's classes can.
  uint32_t open(int64_t row, int64_t first) const {
    return bits(load(barred_.data() + first, x_.classes - first) < int32_t(row));
  }

  const Item last;

 private:
  const DenseDetectionsArgs& x_;
  const int64_t count_;
  const Buffer<Box> boxes_;
  const Buffer<int32_t> columns_;
  std::vector<int32_t> barred_;  // For each class, the last row in which it cannot be kept
};

// Appends an image's candidates that score `cut` or more, which is above minus infinity. With
// `winners`, only those that are still undecided.
template <class T>
void gather(const DenseDetectionsArgs x, int64_t image, const float* tops, float cut,
            Winners* winners, std::vector<Item>& items) {
  for (int64_t first = 0; first < x.n; first += kLanes) {
    const uint32_t rows = at_least(load(tops + first, x.n - first), splat<V>(cut));
    for_each_bit(rows & first_lanes(x.n - first), [&](int lane) {
      const int64_t row = first + lane, at = image * x.n + row;
      const Box box = read_box(x.boxes + 4 * at);
      if (has_nan(box) || (winners && !winners->admit(row, box))) return;
      const T* scores = static_cast<const T*>(x.scores) + x.first_score(at);
      const float factor = x.objectness ? x.objectness[at] : 1;
      const V floor = splat<V>(x.best_label ? tops[row] : cut);
      for (int64_t c = 0; c < x.classes; c += kLanes) {
        const V score = load(scores + c, x.classes - c) * factor;
        const uint32_t passed = at_least(score, floor) & first_lanes(x.classes - c);
        const uint32_t open = winners ? winners->open(row, c) : passed;
        for_each_bit((x.best_label ? passed & -passed : passed) & open, [&](int column) {
          const Item candidate = item(descending_key(score[column]), row * x.classes + c + column);
          if (!winners || candidate > winners->last) items.push_back(candidate);
        });
        if (x.best_label && passed) return;
      }
    });
  }
}

// Suppresses ranked candidates, fills the image's output, and returns how many it kept. Those move
// to the front, and the others stay behind them.
int64_t decide(const DenseDetectionsArgs& x, int64_t image, Item* ranked, int64_t count) {
  const Buffer<Box> boxes(count);
  const Buffer<uint32_t> columns(count);
  const Buffer<int32_t> kept(count);
  const auto row_of = [&](int64_t i) {
    return uint32_t(index_of(ranked[i])) / uint32_t(x.classes);
  };
  for (int64_t i = 0; i < count; ++i) {
    boxes[i] = read_box(x.boxes + 4 * (image * x.n + row_of(i)));
    columns[i] = uint32_t(index_of(ranked[i]) - row_of(i) * x.classes);
  }
  const Suppression rule{x.iou_threshold, x.offset, x.max_output, x.max_per_class, x.by_distance};
  const int64_t total = x.agnostic ? suppress(boxes.data(), count, rule, kept)
                                   : suppress_by_class(boxes.data(), columns, count, rule, kept);
  for (int64_t i = 0, at = image * x.max_output; i < x.max_output; ++i, ++at) {
    write_box(x.out_boxes + 4 * at, i < total ? boxes[kept[i]] : Box{});
    x.out_scores[at] = i < total ? score_of_key(key_of(ranked[kept[i]])) : 0;
    x.labels[at] = i < total ? int32_t(columns[kept[i]]) + 1 : 0;
    x.rows[at] = i < total ? int32_t(row_of(kept[i])) : 0;
  }
  for (int64_t i = 0; i < total; ++i) std::swap(ranked[i], ranked[kept[i]]);
  return total;
}

template <class T>
void detect(const DenseDetectionsArgs& x, int64_t image, const float* tops) {
  const float lowest = std::nextafter(x.score_threshold, INFINITY);
  int64_t rows = 0;
  for (int64_t i = 0; i < x.n; ++i) rows += tops[i] >= lowest;
  std::vector<Item> items;
  std::unique_ptr<Winners> winners;
  bool all_gathered = false;
  for (int64_t wanted = std::min(3 * x.max_output, x.pre_nms);;) {
    if (!all_gathered || winners) {
      const float cut = rows > wanted ? maximum(estimate_cut(tops, x.n, wanted), lowest) : lowest;
      gather<T>(x, image, tops, cut, winners.get(), items);
      all_gathered = cut == lowest;
    }
    const int64_t total = int64_t(items.size());
    const int64_t tried = sort_smallest(items.data(), total,
                                        std::min(total < 4 * wanted ? total : wanted, x.pre_nms));
    const Item last = std::max(tried ? items[tried - 1] : 0, winners ? winners->last : 0);
    const int64_t kept = decide(x, image, items.data(), tried);
    if (kept == x.max_output || tried == x.pre_nms || (all_gathered && tried == total)) return;
    winners.reset();
    // A limit on the candidates counts the suppressed ones too.
    if (tried > 0 && kept <= Winners::kMost && x.pre_nms >= x.n * x.classes) {
      winners = std::make_unique<Winners>(x, image, items.data(), kept, last);
      items.resize(kept);
    } else if (!all_gathered) {
      items.clear();
    }
    // Enough at the rate so far, twice over.
    wanted = std::max(wanted, tried) * std::min<int64_t>(2 * x.max_output / (kept + 1) + 1, 16);
    wanted = std::min(wanted, int64_t(INT32_MAX));
  }
}

}  // namespace

void dense_detections(const DenseDetectionsArgs& x) {
  const int64_t rows = x.batch * x.n;
  const Buffer<float> tops(rows);
  with_storage(x.type, [&](auto stored) {
    using T = decltype(stored);
    parallel_ranges(rows, ceil_div(kScoresPerTask, x.classes),
                    double(rows) * (1 + 0.06 * double(x.classes)),
                    [&](int64_t begin, int64_t end) { find_tops<T>(x, begin, end, tops); });
    parallel_for(x.batch, double(rows + 200 * x.batch * std::min(x.max_output, x.n)),
                 [&](int64_t image) { detect<T>(x, image, tops + image * x.n); });
  });
}

FRCNN_CPU_KERNEL(dense_detections)

}  // namespace frcnn::cpu
