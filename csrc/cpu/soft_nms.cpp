// Similar boxes share a leaf of a tree, and every node knows the best score below it. The root then
// names the next box to keep, and that box visits only the branches that it can decay.
#include "common/soft_nms.h"

#include <limits>
#include <vector>

#include "cpu/bounds.h"
#include "cpu/box_tree.h"

namespace frcnn::cpu {
namespace {

constexpr float kGone = -1;  // The score of a box that is kept or dropped.

template <class Number>
class ScoreTree {
  using Vector = VectorOf<Number>;
  static constexpr int kWidth = kLanesOf<Number>;

  struct Scored {
    Number score;
    int32_t index;
  };

  // A box for each lane of a leaf, or the best box for each child of a node.
  struct Contenders {
    Vector scores;
    IntOf<Vector> indices;

    // Whole vectors are written, since a vector load stalls on a recent store to one lane.
    FRCNN_INLINE void set(int lane, Scored best) {
      scores = iota<Vector>() == lane ? splat<Vector>(best.score) : scores;
      indices = iota<Vector>() == lane ? IntOf<Vector>{} + best.index : indices;
    }

    FRCNN_INLINE Scored best() const {
      const Number top = reduce_max(scores);
      if (top == kGone) return {kGone, -1};
      int32_t first = std::numeric_limits<int32_t>::max();
      for_each_bit(at_least(scores, splat<Vector>(top)),
                   [&](int lane) { first = std::min(first, int32_t(indices[lane])); });
      return {top, first};
    }
  };

 public:
  // `items` holds the indices of the boxes, which have no NaN and pass the lowest score.
  ScoreTree(const SoftNmsArgs& x, Item* items, int64_t count)
      : boxes_(static_cast<const BoxOf<Number>*>(x.boxes)),
        decay_{x.decay.method, Number(x.decay.iou_threshold), Number(x.decay.sigma),
               Number(x.decay.min_score)},
        offset_(x.offset),
        leaves_(ceil_div(count, kWidth)),
        nodes_(count / (kWidth * (kWidth - 1)) + kMaxDepth) {
    const Number* scores = static_cast<const Number*>(x.scores);
    if (count > 4 * kWidth) arrange(boxes_, items, count);
    int64_t width = ceil_div(count, kWidth);
    for (int64_t i = 0; i < width; ++i) {
      BoxOf<Number> members[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) {
        const int64_t slot = i * kWidth + lane, index = index_of(items[std::min(slot, count - 1)]);
        members[lane] = box_of(index);
        leaves_[i].own.scores[lane] = slot < count ? maximum(scores[index], Number(0)) : kGone;
        leaves_[i].own.indices[lane] = int32_t(index);
      }
      leaves_[i].boxes = load_pack(members, kWidth, x.offset);
    }
    for (int64_t next = 0; width > 1; width = ceil_div(width, kWidth), next += width) {
      first_[++depth_] = next;
      for (int64_t child = 0; child < width; ++child) {
        Node& node = nodes_[next + child / kWidth];
        if (child % kWidth == 0)
          node = {no_bounds<Vector>(), {splat<Vector>(kGone), IntOf<Vector>{} - 1}};
        const BoundsOf<Vector> bounds = depth_ == 1
                                            ? merge(leaves_[child].boxes, no_bounds<Vector>())
                                            : nodes_[first_[depth_ - 1] + child].bounds;
        set_lane(node.bounds, child % kWidth, reduce_bounds(bounds));
        node.own.set(child % kWidth, contenders(depth_ - 1, child).best());
      }
    }
  }

  // Writes the kept boxes as (key of the score, index), best first, and returns their number. Their
  // scores go to lowered[index].
  int64_t select(int64_t limit, Item* kept, Number* lowered) {
    int64_t total = 0;
    for (Scored best = contenders(depth_, 0).best(); best.score != kGone && total < limit;) {
      kept[total++] = item(descending_key(best.score), best.index);
      lowered[best.index] = best.score;
      const PackOf<Vector> box = splat_pack(box_of(best.index), offset_);
      best = depth_ == 0 ? decay_leaf(0, box, best.index) : decay_node(depth_, 0, box, best.index);
    }
    return total;
  }

 private:
  struct Leaf {
    PackOf<Vector> boxes;
    Contenders own;
  };

  struct Node {
    BoundsOf<Vector> bounds;
    Contenders own;
  };

  // A box that can overlap nothing, such as an infinite one, widens no bounds and reaches none.
  BoxOf<Number> box_of(int64_t index) const {
    return can_overlap(area(boxes_[index], offset_)) ? boxes_[index] : no_bounds<Number>().hull;
  }

  const Contenders& contenders(int level, int64_t i) const {
    return level == 0 ? leaves_[i].own : nodes_[first_[level] + i].own;
  }

  // Both remove the kept box, decay the others, and return the best that is left.
  FRCNN_INLINE Scored decay_leaf(int64_t i, const PackOf<Vector>& box, int32_t index) {
    Contenders& own = leaves_[i].own;
    const Vector scores = own.scores * decay_.weight(iou(box, leaves_[i].boxes, offset_));
    const IntOf<Vector> stays =
        (own.scores != kGone) & (scores >= decay_.min_score) & (own.indices != index);
    own.scores = stays ? scores : splat<Vector>(kGone);
    return own.best();
  }

  Scored decay_node(int level, int64_t i, const PackOf<Vector>& box, int32_t index) {
    Node& node = nodes_[first_[level] + i];
    const uint32_t near = reaching(box, node.bounds, decay_.floor(), offset_);
    const uint32_t visited =
        (near & at_least(node.own.scores, Vector{})) | bits(node.own.indices == index);
    for_each_bit(visited, [&](int lane) {
      const int64_t child = i * kWidth + lane;
      node.own.set(lane, level == 1 ? decay_leaf(child, box, index)
                                    : decay_node(level - 1, child, box, index));
    });
    return node.own.best();
  }

  const BoxOf<Number>* boxes_;
  const Decay<Number> decay_;
  const float offset_;
  int depth_ = 0;                  // The root's level. Leaves are level 0.
  int64_t first_[kMaxDepth] = {};  // Where each level starts in nodes_.
  Buffer<Leaf> leaves_;
  Buffer<Node> nodes_;
};

// Brings the boxes of each class together, and returns where the classes start and the last ends.
std::vector<int64_t> group(const int64_t* classes, Item* items, int64_t count) {
  std::vector<int64_t> starts = {0};
  if (classes) {
    std::vector<std::pair<int64_t, Item>> pairs(count);
    for (int64_t i = 0; i < count; ++i) pairs[i] = {classes[index_of(items[i])], items[i]};
    std::sort(pairs.begin(), pairs.end());
    for (int64_t i = 0; i < count; ++i) {
      items[i] = pairs[i].second;
      if (i > 0 && pairs[i].first != pairs[i - 1].first) starts.push_back(i);
    }
  }
  if (count > 0) starts.push_back(count);
  return starts;
}

template <class Number>
void soft_nms_of(const SoftNmsArgs& x) {
  const Number *boxes = static_cast<const Number*>(x.boxes), min_score = Number(x.decay.min_score);
  const Buffer<Item> items(x.n);
  int64_t count = 0;
  for (int64_t i = 0; i < x.n; ++i) {
    items[count] = item(0, i);
    count +=
        static_cast<const Number*>(x.scores)[i] >= min_score && !has_nan(read_box(boxes + 4 * i));
  }
  const std::vector<int64_t> starts = group(x.classes, items, count);
  const int64_t groups = int64_t(starts.size()) - 1;
  const Buffer<int64_t> totals(groups);
  const Buffer<Number> lowered(x.n);
  parallel_for(groups, 60.0 * double(count), [&](int64_t g) {
    totals[g] = ScoreTree<Number>(x, items + starts[g], starts[g + 1] - starts[g])
                    .select(x.max_output, items + starts[g], lowered);
  });
  int64_t total = 0;
  for (int64_t g = 0; g < groups; ++g) {
    for (int64_t i = 0; i < totals[g]; ++i) items[total++] = items[starts[g] + i];
  }
  // Scores only fall, so the order of selection is the order of the final scores.
  const auto score = [&](int64_t i) { return lowered[i]; };
  *x.count = groups > 1 ? sort_best(items, total, x.max_output, score) : total;
  for (int64_t i = 0; i < x.max_output; ++i) {
    x.keep[i] = i < *x.count ? index_of(items[i]) : -1;
    static_cast<Number*>(x.kept_scores)[i] = i < *x.count ? score(x.keep[i]) : 0;
  }
}

}  // namespace

void soft_nms(const SoftNmsArgs& x) {
  x.type == DType::kFloat64 ? soft_nms_of<double>(x) : soft_nms_of<float>(x);
}

FRCNN_CPU_KERNEL(soft_nms)

}  // namespace frcnn::cpu
