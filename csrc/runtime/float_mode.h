// The processor's rounding and subnormal settings, which belong to each thread. MindSpore's workers
// flush subnormals to zero and Python's thread does not, so a kernel sets its own.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace frcnn {

// Sets the mode for its lifetime. The thread pool passes it on to the workers.
class FloatMode {
 public:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1F80, kFlushSubnormals = 0x9FC0;
  static uint64_t current() { return _mm_getcsr() & ~0x3Fu; }  // Without the exception flags.
  static void set(uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0, kFlushSubnormals = 1 << 24;
  static uint64_t current() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kIeee = 0, kFlushSubnormals = 0;
  static uint64_t current() { return 0; }
  static void set(uint64_t) {}
#endif

  explicit FloatMode(uint64_t mode) : before_(current()), changed_(mode != before_) {
    if (changed_) set(mode);
  }
  ~FloatMode() {
    if (changed_) set(before_);
  }
  FloatMode(const FloatMode&) = delete;

 private:
  uint64_t before_;
  bool changed_;
};

}  // namespace frcnn
