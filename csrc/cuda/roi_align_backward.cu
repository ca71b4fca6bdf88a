// The gradient is gathered, not scattered. A block owns a tile of one map, and a thread one channel
// of it, in registers. It adds the RoIs that touch the tile in the order of their rows, and writes
// each pixel once. So there is no atomic on a float and no clearing, and every run gives the same
// bits.
#include "cuda/kernels.h"
#include "cuda/roi_taps.h"
#include "cuda/threads.h"

namespace frcnn::cuda {
namespace {

constexpr int kSide = 8;  // Of a tile, in pixels.
constexpr int kWarps = kThreads / kWarp, kHalf = kPieceBins / 2;
constexpr int kBatch = 16;  // Pieces whose weights a block holds at a time.

// Where a piece can leave a gradient. `map` is level * batch + image.
struct Footprint {
  int32_t map;
  Span y, x;
};

// The pieces that pool from a map lie in [count - from_end, end). Both start at zero and only grow.
struct Range {
  int32_t from_end, end;
};

struct Layout {
  Piece* pieces;
  Footprint* footprints;
  Range* ranges;
  int32_t count;
  uint32_t slabs;
  uint32_t bin_step, row_step;  // In the channels-last gradient.
};

FRCNN_DEVICE Span span_of(const RoiAxis& axis, int first_bin, int bins) {
  if (axis.samples == 0) return {};
  const float from = axis.start + float(first_bin) * axis.bin;
  const float to = axis.start + float(minimum(first_bin + kPieceBins, bins)) * axis.bin;
  const float rounding = 1e-6f * (fabsf(axis.start) + fabsf(from) + fabsf(to));
  return {minimum(from, to) - rounding, maximum(from, to) + rounding, axis.size};
}

__global__ void __launch_bounds__(kThreads) locate(RoiAlignArgs x, Layout layout) {
  const uint32_t i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= uint32_t(layout.count)) return;
  const Piece piece = Piece::of(x, i);
  const Footprint footprint{piece.level * int32_t(x.batch) + piece.image,
                            span_of(piece.y, piece.top, x.pooled_h),
                            span_of(piece.x, piece.left, x.pooled_w)};
  layout.pieces[i] = piece, layout.footprints[i] = footprint;
  if (footprint.y.end == 0 || footprint.x.end == 0) return;
  atomicMax(&layout.ranges[footprint.map].from_end, layout.count - int32_t(i));
  atomicMax(&layout.ranges[footprint.map].end, int32_t(i) + 1);
}

// (rois, channels, bins) to (rois, bins, channels), so that a warp reads a bin in one piece.
constexpr int kMovedBins = 2 * kWarp;

template <class T>
__global__ void __launch_bounds__(kThreads)
    transpose(const T* from, T* to, int64_t channels, int64_t bins) {
  struct Square {
    float values[kWarp][kMovedBins + 1];
  };
  Square& square = shared<Square>();
  const uint32_t across = uint32_t(ceil_div(bins, kMovedBins));
  const uint32_t down = uint32_t(ceil_div(channels, kWarp));
  const int64_t start = int64_t(blockIdx.x / across / down) * channels * bins;
  const int64_t first_channel = blockIdx.x / across % down * kWarp;
  const int64_t first_bin = blockIdx.x % across * kMovedBins;
#pragma unroll
  for (int i = 0; i < kWarp * kMovedBins; i += kThreads) {
    const int c = (i + thread()) / kMovedBins, b = thread() % kMovedBins;
    const bool within = first_channel + c < channels && first_bin + b < bins;
    square.values[c][b] =
        widen(within ? from[start + (first_channel + c) * bins + first_bin + b] : T{});
  }
  __syncthreads();
  if (first_channel + lane() >= channels) return;
  for (int b = warp(); b < kMovedBins && first_bin + b < bins; b += kWarps) {
    narrow(to[start + (first_bin + b) * channels + first_channel + lane()],
           square.values[lane()][b]);
  }
}

struct Tile {
  int32_t level, image, map, top, left;

  // The coarsest level comes first: its few tiles have the most RoIs, and must not start last.
  FRCNN_DEVICE void find(const RoiAlignArgs& x, uint32_t index) {
    for (level = x.num_levels - 1;; --level) {
      const uint32_t across = uint32_t(ceil_div(x.levels[level].width, kSide));
      const uint32_t tiles = uint32_t(ceil_div(x.levels[level].height, kSide)) * across;
      if (index < tiles * uint32_t(x.batch)) {
        image = index / tiles, top = index % tiles / across * kSide, left = index % across * kSide;
        map = level * int32_t(x.batch) + image;
        return;
      }
      index -= tiles * uint32_t(x.batch);
    }
  }

  FRCNN_DEVICE bool meets(const Footprint& f) const {
    return (f.map == map) & (f.y.first < top + kSide) & (f.y.end > top) &
           (f.x.first < left + kSide) & (f.x.end > left);
  }
};

// What each bin of a piece gives to each row and each column of the tile.
struct alignas(16) Weights {
  float of[2][kPieceBins][kSide];
  uint32_t rows, columns;  // A bit for each bin with any weight. `columns` starts at `left`.
  int32_t left;            // Chosen so that the first half of the columns is enough, if it can be.
  int64_t start;           // Of the piece's first row at `left`, in the gradient.
};

struct Workspace {
  Tile tile;  // Here, because the sums leave few registers.
  uint32_t ballots[kWarps];
  int32_t touching[kThreads];
  Weights weights[kBatch];
  float staged[kWarps][kWarp][kSide + 1];
};

// One warp fills the weights of one piece.
FRCNN_DEVICE void weigh(const RoiAlignArgs& x, const Piece& piece, const Tile& tile, Weights& out) {
  uint32_t used[2] = {};
#pragma unroll
  for (int axis = 0; axis < 2; ++axis) {
#pragma unroll 1
    for (int first = 0; first < kPieceBins; first += kWarp / kSide) {
      const int local = first + lane() / kSide, bin = (axis ? piece.left : piece.top) + local;
      const int pixel = (axis ? tile.left : tile.top) + lane() % kSide;
      const bool real = bin < (axis ? x.pooled_w : x.pooled_h);
      const float weight = real ? weight_of(axis ? piece.x : piece.y, bin, pixel) : 0.0f;
      out.of[axis][local][lane() % kSide] = weight;
      const uint32_t lanes = ballot(weight != 0);
#pragma unroll
      for (int b = 0; b < kWarp / kSide; ++b) {
        used[axis] |= uint32_t((lanes >> b * kSide & 0xFF) != 0) << (first + b);
      }
    }
  }
  if (lane() != 0) return;
  int left = used[1] ? minimum(lowest_bit(used[1]), int(kHalf)) : 0;
  if (used[1] >> left >> kHalf) left = 0;
  out.rows = used[1] ? used[0] : 0, out.columns = used[1] >> left, out.left = left;
  out.start = ((piece.row * x.pooled_h + piece.top) * x.pooled_w + piece.left + left) * x.channels;
}

// Walks the rows of bins that have weight, through a batch of pieces, and loads their gradients.
template <class T>
struct BinRow {
  int piece = -1, bin = 0;
  uint32_t rows_left = 0, columns = 0;
  T values[kPieceBins];

  FRCNN_DEVICE bool advance(const Layout& layout, const T* grad, const Weights* weights,
                            int count) {
    while (!rows_left) {
      if (++piece >= count) return false;
      rows_left = weights[piece].rows, columns = weights[piece].columns;
    }
    bin = lowest_bit(rows_left), rows_left &= rows_left - 1;
    const T* row = pinned(grad + weights[piece].start + bin * layout.row_step);
#pragma unroll
    for (int b = 0; b < kPieceBins; ++b, row = pinned(row + layout.bin_step)) {
      values[b] = columns >> b & 1 ? *row : T{};
    }
    return true;
  }
};

// Each row of bins is loaded while the one before it is added.
template <class T>
FRCNN_DEVICE void add_batch(const Layout& layout, const T* grad, const Weights* weights, int count,
                            float (&sums)[kSide][kSide]) {
  BinRow<T> row;
  for (bool more = row.advance(layout, grad, weights, count); more;) {
    const Weights& own = weights[row.piece];
    const int bin = row.bin;
    float spread[kSide] = {};
#pragma unroll
    for (int b = 0; b < kPieceBins; ++b) {
      if (b == kHalf && !(row.columns >> kHalf)) break;
      const float value = widen(row.values[b]);
      const float* across = own.of[1][b < kHalf ? own.left + b : b];
#pragma unroll
      for (int i = 0; i < kSide; ++i) spread[i] = fmaf(across[i], value, spread[i]);
    }
    more = row.advance(layout, grad, weights, count);
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
      const float down = own.of[0][bin][j];
#pragma unroll
      for (int i = 0; i < kSide; ++i) sums[j][i] = fmaf(down, spread[i], sums[j][i]);
    }
  }
}

// Channels-first rows pass through shared memory, so that neighbouring lanes write neighbours.
template <class T>
FRCNN_DEVICE void write_tile(const RoiAlignArgs& x, const Tile tile, int64_t channel,
                             const float (&sums)[kSide][kSide], Workspace& space) {
  const RoiLevel level = x.levels[tile.level];
  const int64_t pixels = level.height * level.width;
  T* map = static_cast<T*>(level.map) + tile.image * x.channels * pixels;
  const int width = int(level.width) - tile.left;
#pragma unroll
  for (int j = 0; j < kSide; ++j) {
    if (tile.top + j >= level.height) break;
    const int64_t pixel = (tile.top + j) * level.width + tile.left;
    if (x.channels_last) {
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        if (i < width && channel < x.channels) {
          narrow(map[(pixel + i) * x.channels + channel], sums[j][i]);
        }
      }
      continue;
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSide; ++i) space.staged[warp()][lane()][i] = sums[j][i];
    __syncwarp();
    const int i = lane() % kSide;
    const int64_t first = channel - lane() + lane() / kSide;
    const int planes = i < width ? int(minimum<int64_t>(x.channels - first, kWarp)) : 0;
    T* out = map + first * pixels + pixel + i;
#pragma unroll
    for (int c = 0; c < kWarp; c += kWarp / kSide, out += kWarp / kSide * pixels) {
      if (c < planes) narrow(*out, space.staged[warp()][c + lane() / kSide][i]);
    }
  }
}

// `grad` is channels last.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    gather(RoiAlignArgs x, Layout layout, const T* grad) {
  Workspace& space = shared<Workspace>();
  if (thread() == 0) space.tile.find(x, blockIdx.x / layout.slabs);
  __syncthreads();
  const Tile& tile = space.tile;
  const uint32_t channel = blockIdx.x % layout.slabs * kThreads + threadIdx.x;
  const Range range = layout.ranges[tile.map];
  float sums[kSide][kSide] = {};
  for (uint32_t first = layout.count - range.from_end; first < uint32_t(range.end);
       first += kThreads) {
    const uint32_t own = first + threadIdx.x;
    const bool touches = own < uint32_t(range.end) && tile.meets(layout.footprints[own]);
    const uint32_t votes = ballot(touches);
    if (lane() == 0) space.ballots[warp()] = votes;
    __syncthreads();
    const Place place = place_in<kWarps>(space.ballots);
    if (touches) space.touching[place.before] = int32_t(own);
    __syncthreads();
    for (int done = 0; done < place.total; done += kBatch) {
      const int count = minimum(place.total - done, int(kBatch));
      for (int i = warp(); i < count; i += kWarps) {
        weigh(x, layout.pieces[space.touching[done + i]], tile, space.weights[i]);
      }
      __syncthreads();
      if (channel < x.channels) add_batch(layout, grad + channel, space.weights, count, sums);
      __syncthreads();
    }
  }
  write_tile<T>(x, tile, channel, sums, space);
}

}  // namespace

void roi_align_backward(const RoiAlignArgs& x, Launcher& gpu) {
  const int64_t pieces = count_pieces(x), bins = int64_t(x.pooled_h) * x.pooled_w;
  const Layout layout{gpu.scratch<Piece>(pieces),
                      gpu.scratch<Footprint>(pieces),
                      gpu.zeroed<Range>(x.num_levels * x.batch),
                      int32_t(pieces),
                      uint32_t(ceil_div(x.channels, kThreads)),
                      uint32_t(x.channels),
                      uint32_t(x.channels * x.pooled_w)};
  gpu.launch(locate, ceil_div(pieces, kThreads), kThreads, x, layout);
  int64_t tiles = 0;
  for (int l = 0; l < x.num_levels; ++l) {
    tiles += x.batch * ceil_div(x.levels[l].height, kSide) * ceil_div(x.levels[l].width, kSide);
  }
  with_features(x.type, [&](auto stored) {
    using T = decltype(stored);
    const T* grad = static_cast<const T*>(x.pooled);
    if (!x.channels_last) {
      T* moved = gpu.scratch<T>(x.count * bins * x.channels);
      gpu.launch(transpose<T>, x.count * ceil_div(x.channels, kWarp) * ceil_div(bins, kMovedBins),
                 kThreads, grad, moved, x.channels, bins);
      grad = moved;
    }
    gpu.launch(gather<T>, tiles * layout.slabs, kThreads, x, layout, grad);
  });
}

void pyramid_roi_align_backward(const RoiAlignArgs& x, Launcher& gpu) {
  roi_align_backward(x, gpu);
}

}  // namespace frcnn::cuda
