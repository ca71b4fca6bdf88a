// Loads and stores of each storage type. A tensor is aligned to its rows, up to 16 bytes, so four
// elements of a row whose length is a multiple of four move in one instruction.
#pragma once

#include "common/box.h"
#include "cuda/launcher.h"

namespace frcnn::cuda {

struct BFloat16 {
  uint16_t bits;
};

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T at[4];
};

FRCNN_DEVICE float widen(float x) { return x; }
FRCNN_DEVICE float widen(Half x) { return half_to_float(x.bits); }
FRCNN_DEVICE float widen(BFloat16 x) { return bit_cast<float>(uint32_t(x.bits) << 16); }

// All round to nearest, ties to even.
FRCNN_DEVICE void narrow(float& to, float x) { to = x; }
FRCNN_DEVICE void narrow(Half& to, float x) { to.bits = float_to_half(x); }
FRCNN_DEVICE void narrow(BFloat16& to, float x) {
  const uint32_t bits = bit_cast<uint32_t>(x);
  to.bits = uint16_t(x != x ? 0x7FC0u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

// Row i of an (n, 4) array.
template <class T>
FRCNN_DEVICE Box load_box(const T* rows, int64_t i) {
  const Four<T> row = reinterpret_cast<const Four<T>*>(rows)[i];
  return {widen(row.at[0]), widen(row.at[1]), widen(row.at[2]), widen(row.at[3])};
}

template <class T>
FRCNN_DEVICE void store_box(T* rows, int64_t i, const Box& box) {
  Four<T> row;
  narrow(row.at[0], box.x1), narrow(row.at[1], box.y1);
  narrow(row.at[2], box.x2), narrow(row.at[3], box.y2);
  reinterpret_cast<Four<T>*>(rows)[i] = row;
}

// The same for float32 or float16, chosen at run time. All threads branch alike, which costs less
// than compiling each kernel twice.
FRCNN_DEVICE Box load_box(DType type, const void* rows, int64_t i) {
  return type == DType::kFloat16 ? load_box(static_cast<const Half*>(rows), i)
                                 : load_box(static_cast<const float*>(rows), i);
}

FRCNN_DEVICE void store_box(DType type, void* rows, int64_t i, const Box& box) {
  type == DType::kFloat16 ? store_box(static_cast<Half*>(rows), i, box)
                          : store_box(static_cast<float*>(rows), i, box);
}

FRCNN_DEVICE float load(DType type, const void* values, int64_t i) {
  return type == DType::kFloat16 ? widen(static_cast<const Half*>(values)[i])
                                 : static_cast<const float*>(values)[i];
}

FRCNN_DEVICE void store(DType type, void* values, int64_t i, float value) {
  type == DType::kFloat16 ? narrow(static_cast<Half*>(values)[i], value)
                          : narrow(static_cast<float*>(values)[i], value);
}

// Calls body(T{}) with the storage type of features.
template <class Body>
void with_features(DType type, const Body& body) {
  if (type == DType::kFloat16) return body(Half{});
  if (type == DType::kBFloat16) return body(BFloat16{});
  body(float{});
}

}  // namespace frcnn::cuda
