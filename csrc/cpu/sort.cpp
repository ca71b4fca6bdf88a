#include "cpu/sort.h"

#include "cpu/kernels.h"

namespace frcnn::cpu {
namespace {

// Each item goes straight to its rank. No branch depends on the data. The items must differ.
void rank_sort(Item* items, int64_t count) {
  Item copy[64];
  std::copy_n(items, count, copy);
  for (int64_t i = 0; i < count; ++i) {
    int64_t rank = 0;
    for (int64_t j = 0; j < count; ++j) rank += copy[j] < copy[i];
    items[rank] = copy[i];
  }
}

// Stable, by the key alone, lowest digit first.
template <int kBits>
void radix_sort(Item* items, int64_t count) {
  constexpr int kPasses = ceil_div(32, kBits), kBins = 1 << kBits;
  const auto digit = [](Item i, int pass) { return i >> (32 + pass * kBits) & (kBins - 1); };
  uint32_t starts[kPasses][kBins] = {};
  for (int64_t i = 0; i < count; ++i) {
    for (int pass = 0; pass < kPasses; ++pass) ++starts[pass][digit(items[i], pass)];
  }
  const Buffer<Item> spare(count);
  Item *from = items, *to = spare;
  for (int pass = 0; pass < kPasses; ++pass) {
    uint32_t* start = starts[pass];
    if (start[digit(from[0], pass)] == count) continue;
    for (uint32_t bin = 0, total = 0; bin < kBins; ++bin) total += std::exchange(start[bin], total);
    for (int64_t i = 0; i < count; ++i) to[start[digit(from[i], pass)]++] = from[i];
    std::swap(from, to);
  }
  if (from != items) std::copy_n(from, count, items);
}

}  // namespace

void sort_items(Item* items, int64_t count) {
  if (count <= (kLanes >= 8 ? 64 : 32)) return rank_sort(items, count);
  count < 2048 ? radix_sort<8>(items, count) : radix_sort<11>(items, count);
  // Equal keys are already in order unless the indices arrived out of order.
  for (Item *end = items + count, *i = items; (i = std::is_sorted_until(i, end)) != end;) {
    Item *first = i, *last = i;
    while (first > items && key_of(first[-1]) == key_of(*i)) --first;
    while (last < end && key_of(*last) == key_of(*i)) ++last;
    std::sort(first, last);
    i = last - 1;
  }
}

int64_t sort_smallest(Item* items, int64_t count, int64_t wanted) {
  wanted = std::min(wanted, count);
  const bool few = count > 4 * wanted + 256;
  if (few) std::nth_element(items, items + wanted, items + count);
  sort_items(items, few ? wanted : count);
  return wanted;
}

}  // namespace frcnn::cpu
