// Ascend C's copies between global memory and UB.
#pragma once

#include "tensors.h"

namespace AscendC {

struct DataCopyExtParams {
  uint16_t blockCount;
  uint32_t blockLen, srcStride, dstStride, rsv;
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  uint8_t leftPadding = 0, rightPadding = 0;
  T paddingValue{};
};

template <class T>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from,
                 const DataCopyExtParams& copy, const DataCopyPadExtParams<T>& pad) {
  const T zero{};
  if (pad.leftPadding || __builtin_memcmp(&pad.paddingValue, &zero, sizeof(T))) {
    emu::Fail("not emulated: padding on the left, or with other than zeros");
  }
  emu::CopyIn("DataCopyPad", to.view, from.view,
              {copy.blockCount, copy.blockLen, copy.srcStride, copy.dstStride * emu::kBlockBytes,
               pad.isPad ? pad.rightPadding * sizeof(T) : 0},
              sizeof(T));
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from,
                 const DataCopyExtParams& copy) {
  emu::CopyOut("DataCopyPad", to.view, from.view,
               {copy.blockCount, copy.blockLen, copy.dstStride, copy.srcStride * emu::kBlockBytes},
               sizeof(T));
}

inline emu::Pieces WholeBlocks(size_t bytes) {
  if (bytes % emu::kBlockBytes) emu::Fail("copy length: DataCopy of %zu bytes rounds down", bytes);
  return {1, bytes, 0, 0};
}

template <class T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, uint32_t count) {
  emu::CopyIn("DataCopy", to.view, from.view, WholeBlocks(count * sizeof(T)), sizeof(T));
}

template <class T>
void DataCopy(const GlobalTensor<T>& to, const LocalTensor<T>& from, uint32_t count) {
  emu::CopyOut("DataCopy", to.view, from.view, WholeBlocks(count * sizeof(T)), sizeof(T));
}

}  // namespace AscendC
