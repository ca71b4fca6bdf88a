#include "common/max_pool.h"

#include "ops/call.h"

namespace frcnn::bind {
namespace {

void read_pool(Call& call, MaxPoolArgs& x, DType type) {
  x.size = call.integer("size", 1, 64);
  x.stride = call.integer("stride", 1, 64);
  x.padding = call.integer("padding", 0, x.size - 1);
  x.x = call.input("x", type, {any(x.batch), any(x.height), any(x.width), any(x.channels)});
}

}  // namespace

FRCNN_OP(max_pool_nhwc, MaxPoolArgs) {
  x.narrow = call.storage({"x"}, 0, true) == DType::kBFloat16;
  const DType type = x.narrow ? DType::kBFloat16 : DType::kFloat32;
  read_pool(call, x, type);
  x.out = call.output(type, {x.batch, x.out_height(), x.out_width(), x.channels});
}

FRCNN_OP(max_pool_nhwc_backward, MaxPoolArgs) {
  read_pool(call, x, DType::kFloat32);
  x.grad = call.input<float>("grad", {x.batch, x.out_height(), x.out_width(), x.channels});
  x.out = call.output<float>({x.batch, x.height, x.width, x.channels});
}

}  // namespace frcnn::bind
