#include "ops/call.h"

namespace frcnn::bind {

void check_valid(Call& call, CheckValidArgs& x) {
  x.type = call.storage(1);
  x.boxes = call.input("boxes", x.type, {any(x.n), 4});
  x.metas = call.input<float>("img_metas", {3});
  x.valid = call.output<uint8_t>({x.n});
}

}  // namespace frcnn::bind
