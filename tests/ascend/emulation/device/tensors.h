// Ascend C's tensors, queues and pipe.
#pragma once

#include "../global_memory.h"

// Storage only: the kernels do their arithmetic in float.
struct half {
  half(float value = 0) : bits(emu::FloatToHalf(value)) {}
  uint16_t bits;
};

namespace emu {

template <class T, class... Allowed>
constexpr bool kOneOf = (__is_same(T, Allowed) || ...);

template <class T>
T Load(const void* address) {
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

}  // namespace emu

namespace AscendC {

enum class TPosition { VECIN, VECOUT, VECCALC };

// Numbered producer × 4 + consumer, in the order of emu::Unit.
enum class HardEvent : uint8_t {
  S_V = 1,
  S_MTE2,
  S_MTE3,
  V_S,
  V_MTE2 = 6,
  V_MTE3,
  MTE2_S,
  MTE2_V,
  MTE2_MTE3 = 11,
  MTE3_S,
  MTE3_V,
  MTE3_MTE2,
};

template <class T>
struct LocalTensor {
  LocalTensor operator[](uint32_t index) const {
    return {{view.buffer, view.lease, view.offset + index * sizeof(T)}};
  }

  T GetValue(uint32_t index) const {
    emu::Issue(emu::kScalar, "GetValue");
    ++emu::Spent().scalar_accesses;
    return emu::Load<T>(emu::Read((*this)[index].view, sizeof(T)));
  }

  template <class U>
  void SetValue(uint32_t index, U value) const {
    static_assert(__is_same(T, U), "give the value the tensor's type");
    emu::Issue(emu::kScalar, "SetValue");
    ++emu::Spent().scalar_accesses;
    __builtin_memcpy(emu::Write((*this)[index].view, sizeof(T)), &value, sizeof(T));
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return {view};
  }

  emu::View view;
};

template <class T>
struct GlobalTensor {
  void SetGlobalBuffer(T* address, uint64_t count) { view = emu::Bind(address, count * sizeof(T)); }

  GlobalTensor operator[](uint64_t index) const {
    return {{view.tensor, view.offset + index * sizeof(T), view.limit}};
  }

  T GetValue(uint64_t index) const {
    return emu::Load<T>(emu::ReadScalar((*this)[index].view, sizeof(T)));
  }

  emu::GlobalView view;
};

template <TPosition position, int32_t depth>
struct TQue {
  static_assert(position != TPosition::VECCALC, "a queue is VECIN or VECOUT");

  template <class T>
  LocalTensor<T> AllocTensor() {
    return {emu::Allocate(id)};
  }

  template <class T>
  void EnQue(const LocalTensor<T>& tensor) {
    emu::Enqueue(id, tensor.view);
  }

  template <class T>
  LocalTensor<T> DeQue() {
    return {emu::Dequeue(id)};
  }

  // CANN's takes a non-const reference too.
  template <class T>
  void FreeTensor(LocalTensor<T>& tensor) {
    emu::Free(id, tensor.view);
  }

  int id = -1;
};

template <TPosition position>
struct TBuf {
  template <class T>
  LocalTensor<T> Get() {
    return {view};
  }

  emu::View view;
};

struct TPipe {
  TPipe() { emu::OpenPipe(); }
  TPipe(const TPipe&) = delete;

  template <TPosition position, int32_t depth>
  void InitBuffer(TQue<position, depth>& queue, uint8_t buffers, uint32_t bytes) {
    queue.id = emu::ReserveQueue(position == TPosition::VECIN, depth, buffers, bytes);
  }

  void InitBuffer(TBuf<TPosition::VECCALC>& buffer, uint32_t bytes) {
    buffer.view = emu::ReserveScratch(bytes);
  }

  int8_t FetchEventID(HardEvent) { return 0; }
};

}  // namespace AscendC
