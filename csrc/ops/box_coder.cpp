#include "ops/call.h"

namespace frcnn::bind {

Coder encoder(Call& call) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  double means[4], stds[4];
  call.numbers("means", means, 4, -kLargest, kLargest);
  call.numbers("stds", stds, 4, -kLargest, kLargest);
  Coder coder{};
  for (int i = 0; i < 4; ++i) {
    if (std::abs(stds[i]) < 1e-30) reject("stds must not be zero, got " + number_text(stds[i]));
    coder.means[i] = float(means[i]), coder.stds[i] = float(stds[i]);
  }
  coder.offset = call.offset();
  return coder;
}

Coder decoder(Call& call) {
  Coder coder = encoder(call);
  coder.max_log_ratio = float(std::abs(std::log(call.number("wh_ratio_clip", 1e-30, 1e30))));
  return coder;
}

void encode_boxes(Call& call, EncodeArgs& x) {
  x.coder = encoder(call);
  x.type = call.storage(2);
  x.anchors = call.input("anchors", x.type, {any(x.n), 4});
  x.boxes = call.input("boxes", x.type, {x.n, 4});
  x.deltas = call.output(x.type, {x.n, 4});
}

void decode_boxes(Call& call, DecodeArgs& x) {
  x.coder = decoder(call);
  double size[2];
  call.numbers("max_shape", size, 2, x.coder.offset, kUnlimited);
  x.height = float(size[0]), x.width = float(size[1]);
  x.type = call.storage(2);
  x.anchors = call.input("anchors", x.type, {any(x.n), 4});
  x.deltas = call.input("deltas", x.type, {x.n, 4});
  x.boxes = call.output(x.type, {x.n, 4});
}

}  // namespace frcnn::bind
