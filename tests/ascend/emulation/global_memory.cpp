#include "global_memory.h"

#include <cstring>
#include <vector>

namespace emu {
namespace {

constexpr size_t kMaxPieces = 4095;
constexpr size_t kMaxPieceBytes = 2097151;

struct Element {
  int core = -1;
  uint32_t written = 0, read = 0;
};

struct Tensor {
  char* data;
  size_t bytes, element;
  bool output;
  std::vector<Element> history;
};

std::vector<Tensor> tensors;

Tensor& Reach(const GlobalView& view, size_t bytes) {
  if (view.tensor < 0) Fail("global range: %s before SetGlobalBuffer", Call());
  if (view.offset > view.limit || bytes > view.limit - view.offset) {
    Fail("global range: %s reaches byte %zu of %zu in tensor %d", Call(), view.offset + bytes,
         view.limit, view.tensor);
  }
  return tensors[view.tensor];
}

template <class Visit>
void ForElements(Tensor& tensor, size_t offset, size_t bytes, Visit visit) {
  const size_t first = offset / tensor.element, end = (offset + bytes) / tensor.element;
  for (size_t i = first; i < end; ++i) visit(tensor.history[i]);
}

// Returns the bytes that each piece takes up in UB.
size_t Check(const Pieces& pieces, const View& view, size_t element) {
  RequireAligned(view);
  if (pieces.count == 0 || pieces.count > kMaxPieces || pieces.bytes == 0 ||
      pieces.bytes > kMaxPieceBytes || pieces.bytes % element || pieces.zeros > kBlockBytes) {
    Fail("copy shape: %s of %zu pieces of %zu bytes", Call(), pieces.count, pieces.bytes);
  }
  ++Spent().copies;
  return (pieces.bytes + pieces.zeros + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

}  // namespace

void ForgetTensors() { tensors.clear(); }

void AddTensor(void* data, size_t bytes, size_t element, bool output) {
  tensors.push_back({static_cast<char*>(data), bytes, element, output,
                     std::vector<Element>(output ? bytes / element : 0)});
}

void RequireOutputsWritten() {
  for (const Tensor& tensor : tensors) {
    for (size_t i = 0; i < tensor.history.size(); ++i) {
      if (tensor.history[i].core < 0) Fail("unwritten output: element %zu", i);
    }
  }
}

GlobalView Bind(const void* address, size_t bytes) {
  // The same memory can be passed twice, as a tensor and as its first rows.
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].data == address && bytes <= tensors[i].bytes) return {int(i), 0, bytes};
  }
  Fail("global range: SetGlobalBuffer of %zu bytes that are not a tensor's", bytes);
}

void CopyIn(const char* call, View to, GlobalView from, const Pieces& pieces, size_t element) {
  const uint32_t number = Issue(kCopyIn, call);
  const size_t padded = Check(pieces, to, element);
  for (size_t i = 0; i < pieces.count; ++i) {
    Tensor& tensor = Reach(from, pieces.bytes);
    if (tensor.output) {
      ForElements(tensor, from.offset, pieces.bytes, [&](Element& e) {
        if (e.core != CoreIndex()) Fail("two cores: %s reads what this core did not write", call);
        RequireFinished(kCopyOut, e.written, "reads a global write");
        e.read = number;
      });
    }
    if (padded > pieces.bytes + pieces.zeros) Spoil(to, padded);
    char* piece = static_cast<char*>(Write(to, pieces.bytes + pieces.zeros));
    std::memcpy(piece, tensor.data + from.offset, pieces.bytes);
    std::memset(piece + pieces.bytes, 0, pieces.zeros);
    from.offset += pieces.bytes + pieces.global_gap;
    to.offset += padded + pieces.ub_gap;
  }
  Spent().bytes_in += pieces.count * pieces.bytes;
}

void CopyOut(const char* call, GlobalView to, View from, const Pieces& pieces, size_t element) {
  const uint32_t number = Issue(kCopyOut, call);
  const size_t padded = Check(pieces, from, element);
  const int core = CoreIndex();
  for (size_t i = 0; i < pieces.count; ++i) {
    Tensor& tensor = Reach(to, pieces.bytes);
    if (!tensor.output) Fail("global range: %s writes to an input", call);
    ForElements(tensor, to.offset, pieces.bytes, [&](Element& e) {
      if (e.core >= 0) {
        if (e.core != core) Fail("two cores: %d and %d write one element", e.core, core);
        RequireFinished(kCopyOut, e.written, "overwrites a global write");
        RequireFinished(kCopyIn, e.read, "overwrites a global read");
      }
      e.core = core;
      e.written = number;
    });
    std::memcpy(tensor.data + to.offset, Read(from, pieces.bytes), pieces.bytes);
    to.offset += pieces.bytes + pieces.global_gap;
    from.offset += padded + pieces.ub_gap;
  }
  Spent().bytes_out += pieces.count * pieces.bytes;
}

const void* ReadScalar(const GlobalView& view, size_t bytes) {
  Issue(kScalar, "GetValue");
  const Tensor& tensor = Reach(view, bytes);
  if (tensor.output) Fail("scalar cache: GetValue of an output, which copies do not refresh");
  ++Spent().scalar_accesses;
  Spent().bytes_in += bytes;
  return tensor.data + view.offset;
}

}  // namespace emu
