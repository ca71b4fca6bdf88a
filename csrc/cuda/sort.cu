#include <utility>

#include "cuda/sort.h"

namespace frcnn::cuda {
namespace {

constexpr uint32_t kRunsPerMerge = 16;
constexpr int64_t kRunsLeft = 32;  // Searching this many costs less than one more launch.

__global__ void __launch_bounds__(kThreads, kSearchBlocks)
    merge(Lists lists, uint32_t parts, uint32_t run, Item* merged) {
  const int64_t list = blockIdx.x / parts, count = lists.count(list);
  const int64_t span = int64_t(run) * kRunsPerMerge;
  const Item* items = lists.of(list);
  for (int64_t i = blockIdx.x % parts * kThreads + thread(); i < count; i += parts * kThreads) {
    const int64_t first = i & -span, size = minimum(span, count - first);
    const Item own = items[i];
    merged[list * lists.capacity + first + rank_among(items + first, size, run, own, size)] = own;
  }
}

struct Stored {
  Lists lists;
  FRCNN_DEVICE Item operator()(int64_t list, int64_t i) const { return lists.of(list)[i]; }
};

}  // namespace

void fill_tiles(Launcher& gpu, const Lists& lists) { fill_tiles(gpu, lists, Stored{lists}); }

uint32_t merge_runs(Launcher& gpu, Lists& lists) {
  uint32_t run = kTile;
  if (run * kRunsLeft >= lists.expected) return run;
  Item* spare = gpu.scratch<Item>(lists.lists * lists.capacity);
  const int64_t parts = ceil_div(lists.expected, kThreads);
  for (; run * kRunsLeft < lists.expected; run *= kRunsPerMerge) {
    gpu.launch(merge, lists.lists * parts, kThreads, lists, uint32_t(parts), run, spare);
    std::swap(lists.items, spare);
  }
  return run;
}

}  // namespace frcnn::cuda
