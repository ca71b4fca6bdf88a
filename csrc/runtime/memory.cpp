#include "runtime/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <new>
#include <vector>

namespace frcnn {

#ifdef FRCNN_SANITIZE

void* acquire(size_t bytes) {
  void* block;
  if (posix_memalign(&block, 64, bytes) != 0) throw std::bad_alloc();
  return block;
}

void release(void* block) { free(block); }

void keep_memory(bool) {}

#else

namespace {

constexpr size_t kLarge = 64 << 10, kHugePage = 2 << 20, kMaxKept = 256 << 20, kMaxBlocks = 1024;

// Stands just before the caller's memory.
struct Header {
  void* start;
  size_t mapped;  // Zero for a block from malloc.
  size_t capacity;
};

Header& header(void* block) { return static_cast<Header*>(block)[-1]; }

void* place(void* start, size_t mapped, size_t capacity, size_t alignment) {
  const size_t first = reinterpret_cast<size_t>(start) + sizeof(Header);
  void* block =
      static_cast<char*>(start) + sizeof(Header) + (alignment - first % alignment) % alignment;
  header(block) = {start, mapped, capacity};
  return block;
}

void unmap(void* block) { munmap(header(block).start, header(block).mapped); }

std::mutex mutex;
auto& kept =
    *new std::vector<void*>;  // Oldest first. Arrays may be freed after static destructors.
size_t kept_bytes = 0, used_bytes = 0, peak_bytes = 0;
int keepers = 0;
const int fork_handler =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

// With the mutex held.
void trim() {
  const size_t spare = keepers ? peak_bytes + peak_bytes / 8 - used_bytes : 0;
  while (kept_bytes > std::max(kMaxKept, spare) || kept.size() > kMaxBlocks) {
    kept_bytes -= header(kept.front()).capacity;
    unmap(kept.front());
    kept.erase(kept.begin());
  }
}

void* note_use(void* block) {
  used_bytes += header(block).capacity;
  peak_bytes = std::max(peak_bytes, used_bytes);
  return block;
}

// The newest block that fits well, which may still be in the cache, or else the smallest that fits.
void* reuse(size_t bytes) {
  std::lock_guard<std::mutex> lock(mutex);
  size_t best = kept.size(), least = 2 * bytes + 1;
  for (size_t i = kept.size(); i-- > 0 && least > bytes + bytes / 8;) {
    const size_t capacity = header(kept[i]).capacity;
    if (capacity >= bytes && capacity < least) best = i, least = capacity;
  }
  if (best == kept.size()) return nullptr;
  void* block = kept[best];
  kept.erase(kept.begin() + best);
  kept_bytes -= least;
  return note_use(block);
}

}  // namespace

void* acquire(size_t bytes) {
  if (bytes < kLarge) {
    void* start = malloc(bytes + sizeof(Header) + 64);
    if (!start) throw std::bad_alloc();
    return place(start, 0, bytes, 64);
  }
  if (void* block = reuse(bytes)) return block;
  const size_t unit = bytes >= kHugePage ? kHugePage : kLarge;
  const size_t capacity = (bytes + unit - 1) / unit * unit, mapped = capacity + unit;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  void* block = place(start, mapped, capacity, unit);
  if (unit == kHugePage) madvise(block, capacity, MADV_HUGEPAGE);
  std::lock_guard<std::mutex> lock(mutex);
  note_use(block);
  trim();
  return block;
}

void release(void* block) {
  if (header(block).mapped == 0) return free(header(block).start);
  std::lock_guard<std::mutex> lock(mutex);
  const size_t capacity = header(block).capacity;
  used_bytes -= capacity;
  if (capacity > kMaxKept && !keepers) return unmap(block);
  kept.push_back(block);
  kept_bytes += capacity;
  trim();
}

void keep_memory(bool keep) {
  std::lock_guard<std::mutex> lock(mutex);
  if (!keepers) peak_bytes = used_bytes;
  keepers += keep ? 1 : -1;
  trim();
}

#endif

}  // namespace frcnn
