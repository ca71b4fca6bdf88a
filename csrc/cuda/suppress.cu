// Boxes go in chunks. The whole grid compares a chunk with itself, which gives a bit matrix of a
// fixed size, and with the boxes kept so far. One block a list then decides the chunk.
#include "cuda/overlap.h"
#include "cuda/suppress.h"

namespace frcnn::cuda {
namespace {

constexpr int kChunk = 2048;
constexpr int kColumns = 64;  // Better boxes that a block holds at a time.
constexpr int kMaxKeptParts = 128;
constexpr int kDecideThreads = 1024, kDecideWarps = kDecideThreads / kWarp;

struct Chunk {
  Suppression job;
  Kept kept;
  uint8_t* removed;  // (lists, length): by a box that an earlier chunk kept
  uint32_t* matrix;  // (lists, pitch / 32, pitch): bit i of [w][j] is whether 32w + i overlaps j
  int64_t pitch, first;
  int32_t size;

  FRCNN_DEVICE uint32_t& word(int64_t list, int w, int j) const {
    return matrix[(list * (pitch / kWarp) + w) * pitch + j];
  }
};

struct Rivals {
  Four<float> boxes[kColumns];
  float areas[kColumns];
  int64_t classes[kColumns];
};

struct Contender {
  Box box;
  float size;
  int64_t id;

  // A position of -1 gives a box that overlaps nothing.
  FRCNN_DEVICE Contender(const Suppression& job, int64_t list, int64_t position) {
    box = position < 0 ? no_box() : load_box(job.boxes, list * job.length + position);
    id = position < 0 || !job.classes ? 0 : job.classes[list * job.length + position];
    size = area(box, job.offset);
  }

  FRCNN_DEVICE void join(Rivals& rivals) const {
    rivals.boxes[thread()] = {{box.x1, box.y1, box.x2, box.y2}};
    rivals.areas[thread()] = size, rivals.classes[thread()] = id;
  }

  // A bit for each of 32 rivals that overlaps this box by too much.
  FRCNN_DEVICE uint32_t beaten_by(const Rivals& rivals, int first, const Suppression& job) const {
    uint32_t near = 0, bits = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i) {
      const Box rival = load_box(rivals.boxes[first + i].at, 0);
      if (may_exceed(box, size, rival, rivals.areas[first + i], job.offset, job.iou_threshold)) {
        near |= 1u << i;
      }
    }
    for (; near; near &= near - 1) {
      const int i = first + lowest_bit(near);
      const Box rival = load_box(rivals.boxes[i].at, 0);
      if (rivals.classes[i] == id &&
          sparse_iou(box, size, rival, rivals.areas[i], job.offset) > job.iou_threshold) {
        bits |= near & -near;
      }
    }
    return bits;
  }
};

// Whether no box up to position `last` shares a class with any from `next` on.
FRCNN_DEVICE bool apart(const Suppression& job, int64_t list, int64_t last, int64_t next) {
  if (!job.grouped || last >= next) return false;
  const int64_t* classes = job.classes + list * job.length;
  return group_of(classes[last]) != group_of(classes[next]);
}

// A block has kThreads boxes of the chunk. Its rivals are one of the chunk's `own_parts`, or a
// share of the kept boxes.
__global__ void __launch_bounds__(kThreads)
    compare(Chunk chunk, uint32_t bands, uint32_t own_parts, uint32_t kept_parts) {
  Rivals& rivals = shared<Rivals>();
  const Suppression& job = chunk.job;
  const uint32_t parts = own_parts + kept_parts, part = blockIdx.x % parts;
  const int64_t list = blockIdx.x / parts / bands;
  const int top = blockIdx.x / parts % bands * kThreads, row = top + thread();
  const int left = part * kColumns;
  if (part < own_parts && left >= top + kThreads) return;
  const int count = chunk.kept.counts[list];
  if (count >= job.limit) return;
  const Contender own(job, list, row < chunk.size ? chunk.first + row : -1);

  if (part < own_parts) {
    const int column = left + thread();
    const bool skip = apart(job, list, chunk.first + left + kColumns - 1, chunk.first + top);
    if (thread() < kColumns) {
      Contender(job, list, column < chunk.size ? chunk.first + column : -1).join(rivals);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < kColumns && left + i <= row && row < chunk.size; i += kWarp) {
      chunk.word(list, (left + i) / kWarp, row) = skip ? 0 : own.beaten_by(rivals, i, job);
    }
    return;
  }

  const int32_t* kept = chunk.kept.positions + list * job.limit;
  uint32_t hits = 0;
  for (int end = count - int(part - own_parts) * kColumns;
       end > 0 && !apart(job, list, kept[end - 1], chunk.first + top);
       end -= int(kept_parts) * kColumns) {
    if (thread() < kColumns) {
      Contender(job, list, thread() < end ? kept[end - 1 - thread()] : -1).join(rivals);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; i < kColumns && !hits; i += kWarp) hits = own.beaten_by(rivals, i, job);
    __syncthreads();
  }
  if (hits) chunk.removed[list * job.length + chunk.first + row] = 1;
}

__global__ void __launch_bounds__(kDecideThreads) decide(Chunk chunk) {
  struct alignas(16) Decided {
    uint32_t kept[kChunk / kWarp];
  };
  Decided& decided = shared<Decided>();
  const Suppression& job = chunk.job;
  const int64_t list = blockIdx.x;
  int64_t count = chunk.kept.counts[list];
  __syncthreads();  // Before thread 0 replaces the count.
  for (int top = 0; top < chunk.size && count < job.limit; top += kDecideThreads) {
    const int row = top + thread(), words = top / kWarp;
    const int64_t at = list * job.length + chunk.first + row;
    uint32_t hits = 1, own = 0, earlier[kDecideWarps] = {};
    if (row < chunk.size) {
      hits = chunk.removed[at] | has_nan(load_box(job.boxes, at));
      const uint32_t* word = &chunk.word(list, 0, row);
#pragma unroll 16
      for (int w = 0; w < words; ++w, word += chunk.pitch) hits |= *word & decided.kept[w];
      own = word[warp() * chunk.pitch] & lanes_before();
#pragma unroll
      for (int w = 0; w < kDecideWarps; ++w) {
        if (w < warp()) earlier[w] = word[w * int(chunk.pitch)];
      }
    }
    const bool keep = settle(!hits, own, earlier, decided.kept + words);
    const Place place = place_in<kDecideWarps>(decided.kept + words);
    if (keep && count + place.before < job.limit) {
      chunk.kept.positions[list * job.limit + count + place.before] = int32_t(chunk.first + row);
    }
    count += place.total;
  }
  if (thread() == 0) chunk.kept.counts[list] = int32_t(minimum(count, job.limit));
}

}  // namespace

Kept suppress(Launcher& gpu, const Suppression& job) {
  Chunk chunk{};
  chunk.job = job;
  chunk.kept = {gpu.scratch<int32_t>(job.lists * job.limit), gpu.zeroed<int32_t>(job.lists)};
  chunk.removed = gpu.zeroed<uint8_t>(job.lists * job.length);
  chunk.pitch = ceil_div(minimum<int64_t>(job.length, kChunk), kWarp) * kWarp;
  chunk.matrix = gpu.scratch<uint32_t>(job.lists * chunk.pitch / kWarp * chunk.pitch);
  for (; chunk.first < job.length; chunk.first += kChunk) {
    chunk.size = int32_t(minimum<int64_t>(job.length - chunk.first, kChunk));
    const int64_t bands = ceil_div(chunk.size, kThreads), own = ceil_div(chunk.size, kColumns);
    const int64_t kept =
        minimum<int64_t>(ceil_div(minimum(chunk.first, job.limit), kColumns), kMaxKeptParts);
    gpu.launch(compare, job.lists * bands * (own + kept), kThreads, chunk, uint32_t(bands),
               uint32_t(own), uint32_t(kept));
    gpu.launch(decide, job.lists, kDecideThreads, chunk);
  }
  return chunk.kept;
}

}  // namespace frcnn::cuda
