// The tensors of one launch, with a record of which core wrote each output element, and when.
#pragma once

#include "core.h"

namespace emu {

// A place in a tensor. Accesses may reach up to byte `limit`, the size given to SetGlobalBuffer.
struct GlobalView {
  int tensor = -1;
  size_t offset = 0;
  size_t limit = 0;
};

// The shape of a copy: `count` pieces of `bytes`, with gaps between them on either side.
struct Pieces {
  size_t count, bytes, global_gap, ub_gap;
  size_t zeros = 0;  // bytes added to each piece on the way in
};

void ForgetTensors();
void AddTensor(void* data, size_t bytes, size_t element, bool output);
void RequireOutputsWritten();

GlobalView Bind(const void* address, size_t bytes);
void CopyIn(const char* call, View to, GlobalView from, const Pieces& pieces, size_t element);
void CopyOut(const char* call, GlobalView to, View from, const Pieces& pieces, size_t element);
const void* ReadScalar(const GlobalView& view, size_t bytes);

}  // namespace emu
