// Memory for outputs and scratch. Touching fresh pages costs more than most kernels do, so large
// blocks are kept for reuse, up to 256 MiB in all.
#pragma once

#include <cstddef>
#include <cstdint>

namespace frcnn {

// Uninitialised and aligned to 64 bytes. Throws std::bad_alloc.
void* acquire(size_t bytes);
void release(void* block);

// For work that repeats, such as training. Until each `true` is matched by a `false`, the pool
// keeps enough for the most that was in use at once, and an eighth more.
void keep_memory(bool keep);

// Uninitialised scratch for trivial types. A small one lives in the object.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count)
      : data_(static_cast<T*>(fits(count) ? local_ : acquire(size_t(count) * sizeof(T)))) {}
  ~Buffer() {
    if (data_ != static_cast<void*>(local_)) release(data_);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  operator T*() const { return data_; }
  T* data() const { return data_; }

 private:
#ifdef FRCNN_SANITIZE
  static bool fits(int64_t) { return false; }  // The sanitizer sees the exact size on the heap.
#else
  static bool fits(int64_t count) { return size_t(count) * sizeof(T) <= sizeof local_; }
#endif

  alignas(64) char local_[1024];
  T* data_;
};

}  // namespace frcnn
