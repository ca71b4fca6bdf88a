// Boxes with a high IoU have nearly the same centre, area and aspect ratio. These four traits are
// cut into cells, and the boxes are taken in chunks, a bit of a vector each. For every cell a table
// holds the boxes that lie in it or above, so eight loads give all that one kept box may suppress.
// Only those pairs get an IoU. They are queued, so that they fill vectors and decide no branch.
#include "cpu/nms_sieve.h"

#include <array>

#include "cpu/extent.h"

namespace frcnn::cpu {
namespace {

constexpr int kTraits = 4, kCellBits = 6, kCells = 1 << kCellBits;
// Box i of a chunk is bit i / kLanes of lane i % kLanes.
constexpr int kChunk = 32 * kLanes;

// Gives each box a code, with a byte for the cell of each trait. A greater trait never has a lower
// cell, so the choice of cells affects only the speed.
template <class Number>
class Grid {
  using Vector = VectorOf<Number>;
  using Traits = std::array<Vector, kTraits>;
  static constexpr int kWidth = kLanesOf<Number>;

 public:
  using Codes = UnsignedOf<Vector>;
  struct Reach {
    Codes first, end;
  };

  Grid(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule)
      : offset_(rule.offset), ratio_(Number(1.001 / rule.iou_threshold)) {
    Extent<Vector> extents[kTraits];
    for (int64_t i = 0; i + kWidth <= count; i += std::max<int64_t>(count / 16, kWidth)) {
      const BoxOf<Vector> b = load_boxes(boxes + i, kWidth);
      const Traits sample = scaled(traits(b));
      for (int t = 0; t < kTraits; ++t)
        extents[t].add(ordinary(b) ? sample[t] : splat<Vector>(NAN));
    }
    for (int t = 0; t < kTraits; ++t) {
      const auto [low, high] = extents[t].range();
      low_[t] = low, scale_[t] = std::clamp<Number>((kCells - 1) / (high - low), 1e-30f, 1e30f);
    }
  }

  FRCNN_INLINE Codes codes(const BoxOf<Vector>& b) const { return codes(traits(b)); }

  // The codes of the first cells, and of those after the last, that can hold a box which overlaps
  // this one by the threshold. The margins are far above the rounding of iou().
  FRCNN_INLINE Reach reach(const BoxOf<Vector>& b) const {
    const auto [x, y, size, aspect] = traits(b);
    const auto shift = [&](Vector centre, Vector side) {
      return side * ((ratio_ - 1) / 2) + (maximum(centre, -centre) + offset_) * 1e-6f;
    };
    const Vector dx = shift(x, sides(b, offset_).x), dy = shift(y, sides(b, offset_).y);
    const Number stretch = (ratio_ + 1) * (ratio_ + 1) / 4;  // One is wider, the other higher.
    const Codes low = codes(Traits{x - dx, y - dy, size * (1 / ratio_), aspect * (1 / stretch)});
    const Codes high = codes(Traits{x + dx, y + dy, size * ratio_, aspect * stretch});
    const Codes bounded = Codes(ordinary(b));
    return {low & bounded, ((high | ~bounded) & (kCells - 1) * kEachByte) + kEachByte};
  }

 private:
  static constexpr uint32_t kEachByte = 0x01010101;

  FRCNN_INLINE Traits traits(const BoxOf<Vector>& b) const {
    const auto [w, h] = sides(b, offset_);
    return {b.x1 * 0.5f + b.x2 * 0.5f, b.y1 * 0.5f + b.y2 * 0.5f, w * h, w / h};
  }

  // Whether rounding is relative for this box and all that are like it.
  FRCNN_INLINE IntOf<Vector> ordinary(const BoxOf<Vector>& b) const {
    const auto [w, h] = sides(b, offset_);
    return (w > 1e-12f) & (h > 1e-12f) & (w < 1e15f) & (h < 1e15f);
  }

  // The bits of a positive number grow as its logarithm does.
  static FRCNN_INLINE Traits scaled(const Traits& t) {
    const auto bits_of = [](Vector v) { return __builtin_convertvector(IntOf<Vector>(v), Vector); };
    return {t[0], t[1], bits_of(t[2]), bits_of(t[3])};
  }

  FRCNN_INLINE Codes codes(const Traits& of) const {
    const Traits values = scaled(of);
    Codes code{};
    for (int t = 0; t < kTraits; ++t) {
      code |= nearest_cell((values[t] - low_[t]) * scale_[t], kCells - 1) << 8 * t;
    }
    return code;
  }

  float offset_;
  Number ratio_, low_[kTraits], scale_[kTraits];
};

// In each lane, exchanges bit j of words[i] with bit i of words[j].
template <int kStep = 16, uint32_t kLow = 0xFFFF>
FRCNN_INLINE void transpose_bits(VU* words) {
#pragma GCC unroll 32
  for (int i = 0; i < 32; ++i) {
    if (i & kStep) continue;
    const VU change = (words[i] >> kStep ^ words[i + kStep]) & kLow;
    words[i] ^= change << kStep, words[i + kStep] ^= change;
  }
  if constexpr (kStep > 1) transpose_bits<kStep / 2, (kLow ^ kLow << kStep / 2)>(words);
}

using Cells = std::array<uint8_t, kTraits>;

// A vector of box(0), box(1) and so on. It is put together in registers where that is simple, since
// a vector load stalls on recent narrower stores.
template <class Number, class Source>
FRCNN_INLINE PackOf<VectorOf<Number>> gather_pack(const Source& box, float offset) {
  constexpr int kWidth = kLanesOf<Number>;
  BoxOf<Number> members[kWidth];
#if FRCNN_LANES >= 8
  if constexpr (!kIsDouble<Number>) {
    const auto one = [&](int i) { return _mm_loadu_ps(&box(i).x1); };
#pragma GCC unroll 4
    for (int i = 0; i < kWidth; i += kWidth / 4) {
#if FRCNN_LANES == 16
      const V two = _mm512_insertf32x4(_mm512_broadcast_f32x4(one(i)), one(i + 1), 1);
      const V all = _mm512_insertf32x4(_mm512_insertf32x4(two, one(i + 2), 2), one(i + 3), 3);
#else
      const V all = _mm256_set_m128(one(i + 1), one(i));
#endif
      store(reinterpret_cast<float*>(members) + 4 * i, all);
    }
    return load_pack(members, kWidth, offset);
  }
#endif
#if FRCNN_LANES == 16
  if constexpr (kIsDouble<Number>) {
    const auto one = [&](int i) { return _mm256_loadu_pd(&box(i).x1); };
#pragma GCC unroll 4
    for (int i = 0; i < kWidth; i += 2) {
      const VD two = _mm512_insertf64x4(_mm512_broadcast_f64x4(one(i)), one(i + 1), 1);
      store(reinterpret_cast<double*>(members) + 4 * i, two);
    }
    return load_pack(members, kWidth, offset);
  }
#endif
  for (int i = 0; i < kWidth; ++i) members[i] = box(i);
  return load_pack(members, kWidth, offset);
}

// A kept box, and the cells that it reaches.
struct Query {
  Cells first, end;
  int32_t index;
};

template <class Number>
class Sieve {
  using Vector = VectorOf<Number>;
  static constexpr int kWidth = kLanesOf<Number>;

 public:
  Sieve(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule)
      : boxes_(boxes), count_(count), rule_(rule), grid_(boxes, count, rule) {}

  int64_t run(int32_t* kept) {
    constexpr int64_t kPairsPerBox = 100;  // More would cost about what a tree does.
    const Buffer<Query> queries(std::min(count_, rule_.limit));
    int64_t total = 0, asking = 0;
    for (start_ = 0; start_ < count_ && total < rule_.limit; start_ += kChunk) {
      if (pairs_ > kPairsPerBox * (start_ + kChunk)) return -1;
      tabulate();
      remove_overlaps(queries, queries + asking);
      int32_t batch[2 * kLanes];
      for (int size; total < rule_.limit && (size = take_best(batch)) > 0;) {
        const auto member = [&](int i) -> const BoxOf<Number>& {
          return boxes_[start_ + batch[i]];
        };
        const PackOf<Vector> pack = gather_pack<Number>(member, rule_.offset);
        uint32_t left = first_lanes<Vector>(size);
        for (int i = 0; i < size - 1; ++i) {
          left &= ~(overlaps({splat<Vector>(member(i)), splat<Vector>(pack.area[i])}, pack) &
                    -(left & 1u << i) << 1);
        }
        const auto reach = grid_.reach(pack.box);
        const uint32_t solid = bits((pack.area > 0) & (pack.area < INFINITY));
        const int64_t asked = asking;
        for_each_bit(left, [&](int i) {
          if (total == rule_.limit) return;
          kept[total] = int32_t(start_ + batch[i]);
          queries[asking] = {bit_cast<Cells>(uint32_t(reach.first[i])),
                             bit_cast<Cells>(uint32_t(reach.end[i])), kept[total++]};
          asking += solid >> i & 1;
        });
        remove_overlaps(queries + asked, queries + asking);
      }
    }
    return total;
  }

 private:
  // What this many kept boxes find is removed before the next ones search.
  static constexpr int kAtOnce = 32, kRoom = kAtOnce * kChunk + kLanes;

  FRCNN_INLINE uint32_t overlaps(const PackOf<Vector>& a, const PackOf<Vector>& b) const {
    const Vector threshold = splat<Vector>(Number(rule_.iou_threshold));
    return overlapping(a, b, rule_.offset, threshold, rule_.by_distance);
  }

  // Fills the table for the chunk at start_, in which every box is then undecided.
  void tabulate() {
    const int size = int(std::min<int64_t>(count_ - start_, kChunk));
    VU planes[32] = {};
    for (int i = 0; i < size; i += kWidth) {
      const auto codes = grid_.codes(load_boxes(boxes_ + start_ + i, size - i));
      uint32_t words[kWidth];
      for (int lane = 0; lane < kWidth; ++lane) words[lane] = uint32_t(codes[lane]);
      memcpy(reinterpret_cast<char*>(planes) + 4 * i, words, sizeof words);
    }
    transpose_bits(planes);
    for (int t = 0; t < kTraits; ++t) {
      VI* from = from_cell_[t];  // By the lowest bit of the cell, then by the lowest two, and so on
      from[0] = ~VI{}, from[kCells] = VI{};
      for (int bit = 0; bit < kCellBits; ++bit) {
        const VI set = VI(planes[8 * t + bit]);
        for (int k = 0; k < 1 << bit; ++k) from[k + (1 << bit)] = from[k] & set, from[k] |= set;
      }
    }
    for (int bit = 0; bit < 32; ++bit) {
      store(undecided_ + bit * kLanes, (iota() + bit * kLanes < size) & int32_t(1u << bit));
    }
    next_ = 0;
  }

  // Takes up to kWidth undecided boxes from the front of the chunk.
  int take_best(int32_t* batch) {
    int size = 0, next = next_;
    for (; size < kWidth && next < kChunk; next += kLanes) {
      const uint32_t set = nonzero(load(undecided_ + next));
      store(batch + size, compress(iota() + next, set));
      size += __builtin_popcount(set);
      if (size <= kWidth) continue;
      store(undecided_ + next, load(undecided_ + next) & (iota() + next >= batch[kWidth]));
      size = kWidth;
      break;
    }
    store(batch + size, VI{});  // A whole vector of boxes is read.
    next_ = next;
    return size;
  }

  // Queues the words that have a bit set. A tag is a kept box's index times kLanes, plus the lane.
  FRCNN_INLINE int queue(int size, VI words, VI tags, uint32_t lanes = ~0u) {
    const uint32_t set = nonzero(words) & lanes;
    store(words_ + size, compress(words, set)), store(tags_ + size, compress(tags, set));
    return size + __builtin_popcount(set);
  }

  void remove_overlaps(const Query* query, const Query* end) {
    while (query < end) {
      VI undecided{};
#pragma GCC unroll 4
      for (int i = next_; i < kChunk; i += kLanes) undecided |= load(undecided_ + i);
      if (!nonzero(undecided)) return;
      const int count = int(std::min<int64_t>(end - query, kAtOnce));
      VI found[kAtOnce];
      uint32_t finding = 0;
      for (int i = count - 1; i >= 0; --i) {
        VI near = undecided;
        for (int t = 0; t < kTraits; ++t) {
          near &= from_cell_[t][query[i].first[t]] & ~from_cell_[t][query[i].end[t]];
        }
        found[i] = near, finding = 2 * finding + (nonzero(near) != 0);
      }
      int size = 0;
      for_each_bit(finding,
                   [&](int i) { size = queue(size, found[i], iota() + query[i].index * kLanes); });
      query += count;
      remove_queued(size);
    }
  }

  void remove_queued(int size) {
    // A word becomes the place of its lowest bit's box, and its other bits go to the back.
    for (int i = 0; i < size;) {
      const int lanes = std::min(size - i, kLanes);
      const VI words = load(words_ + i), tags = load(tags_ + i), lowest = words & VI(-VU(words));
      const VI bit = (VI(__builtin_convertvector(lowest, V)) >> 23 & 0xFF) - 127;
      store(words_ + i, bit * kLanes + (tags & (kLanes - 1)));
      size = queue(size, words ^ lowest, tags, first_lanes(lanes));
      i += lanes;
    }
    pairs_ += size;
    const BoxOf<Number>*const all = boxes_, *const chunk = all + start_;
    int beaten = 0;
    store(words_ + size, VI{}), store(tags_ + size, VI{});
    for (int first = 0; first < size; first += kWidth) {
      const int32_t *const tags = tags_ + first, *const places = words_ + first;
      const auto better = [&](int i) -> const BoxOf<Number>& {
        return all[uint32_t(tags[i]) / kLanes];
      };
      const auto worse = [&](int i) -> const BoxOf<Number>& { return chunk[uint32_t(places[i])]; };
      const uint32_t set = overlaps(gather_pack<Number>(better, rule_.offset),
                                    gather_pack<Number>(worse, rule_.offset)) &
                           first_lanes<Vector>(size - first);
      store(beaten_ + beaten, compress(load(places), set));
      beaten += __builtin_popcount(set);
    }
#pragma GCC unroll 4
    for (const int32_t *place = beaten_, *end = place + beaten; place < end; ++place)
      undecided_[*place] = 0;
  }

  const BoxOf<Number>* const boxes_;
  const int64_t count_;
  const Suppression rule_;
  const Grid<Number> grid_;
  int64_t start_ = 0, pairs_ = 0;
  int next_ = 0;  // The chunk's boxes before this one are decided.
  const Buffer<int32_t> queues_{3 * kRoom};
  VI from_cell_[kTraits][kCells + 1];
  alignas(64) int32_t undecided_[kChunk];  // A box's own bit, or 0
  int32_t *const words_ = queues_, *const tags_ = words_ + kRoom, *const beaten_ = tags_ + kRoom;
};

}  // namespace

template <class Number>
int64_t by_sieve(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule,
                 int32_t* kept) {
  return count > INT32_MAX / kLanes ? -1 : Sieve<Number>(boxes, count, rule).run(kept);
}

template int64_t by_sieve(const BoxOf<float>*, int64_t, const Suppression&, int32_t*);
template int64_t by_sieve(const BoxOf<double>*, int64_t, const Suppression&, int32_t*);

}  // namespace frcnn::cpu
