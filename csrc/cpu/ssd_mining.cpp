#include "cpu/ssd_mining.h"

#include <limits>

namespace frcnn::cpu {
namespace {

constexpr int32_t kNotEligible = std::numeric_limits<int32_t>::max();

// descending_key() as signed numbers, which every instruction set can compare.
FRCNN_INLINE VI rank_of(V score) {
  const VI bits = VI(score + 0.0f);
  return score == score ? (bits < 0 ? bits & 0x7FFFFFFF : ~bits) : VI{} + (kNotEligible - 1);
}

// The hardness of kLanes anchors, one a lane, so that no sum crosses lanes. load_row(lane, column)
// gives that anchor's logits from the column on. `turned` is scratch.
template <class LoadRow>
FRCNN_INLINE V hardness_of_rows(const LoadRow& load_row, int64_t columns, V* turned) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    V tile[kLanes];
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) tile[lane] = load_row(lane, column);
    transpose(tile);
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) turned[column + lane] = tile[lane];
  }
  return hardness(turned[0], [&](const auto& visit) {
    for (int64_t column = 1; column < columns; ++column) visit(turned[column]);
  });
}

template <class T>
void rank_anchors(const Logits& x, int64_t image, const uint8_t* eligible, VI* ranks) {
  const int64_t columns = x.columns, total = x.batch * x.n * columns;
  const T* const values = static_cast<const T*>(x.values);
  const Buffer<V> turned(round_up(columns, kLanes));
  for (int64_t i = 0; i < x.n; i += kLanes) {
    const int64_t first = (image * x.n + i) * columns;
    // Loads run on into the next row, which is harmless except at the end of the array.
    const auto whole = [&](int lane, int64_t column) {
      return load(values + first + lane * columns + column);
    };
    const auto bounded = [&](int lane, int64_t column) {
      const int64_t at = std::min(first + lane * columns + column, total);
      return load(values + at, total - at);
    };
    const V hard = first + kLanes * (columns + 1) <= total
                       ? hardness_of_rows(whole, columns, turned)
                       : hardness_of_rows(bounded, columns, turned);
    ranks[i / kLanes] = load(eligible + i, x.n - i) != 0 ? rank_of(hard) : VI{} + kNotEligible;
  }
}

int64_t count_below(const VI* ranks, int64_t packs, int32_t limit) {
  VI counts{};
  for (int64_t p = 0; p < packs; ++p) counts -= ranks[p] < limit;
  int64_t total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += counts[lane];
  return total;
}

}  // namespace

void mark_hardest(const Logits& logits, int64_t image, const uint8_t* eligible, int64_t quota,
                  int32_t mark, int32_t* marks) {
  if (quota == 0) return;
  const int64_t n = logits.n, packs = ceil_div(n, kLanes);
  const Buffer<VI> ranks(packs);
  with_storage(logits.type, [&](auto stored) {
    rank_anchors<decltype(stored)>(logits, image, eligible, ranks);
  });

  // Bisects for the highest limit with at most `quota` ranks below it. Counting needs no sort and
  // no branch. Ranks equal to the limit fill what is left.
  int32_t limit = std::numeric_limits<int32_t>::min();
  int64_t left = quota;
  for (int64_t step = int64_t(1) << 31; step > 0 && left > 0; step /= 2) {
    const int64_t below = count_below(ranks, packs, int32_t(limit + step));
    if (below <= quota) limit = int32_t(limit + step), left = quota - below;
  }
  if (limit == kNotEligible) left = 0;
  for (int64_t i = 0; i < n; i += kLanes) {
    const VI rank = ranks[i / kLanes];
    store(marks + i, rank < limit ? VI{} + mark : load(marks + i, n - i), n - i);
    if (left <= 0) continue;
    for_each_bit(bits(rank == limit), [&](int lane) {
      if (left-- > 0) marks[i + lane] = mark;
    });
  }
}

}  // namespace frcnn::cpu
