#include "cuda/kernels.h"
#include "cuda/storage.h"
#include "cuda/threads.h"

namespace frcnn::cuda {

void check_valid(const CheckValidArgs& x, Launcher& gpu) {
  for_each(gpu, x.n, [x] __device__(int64_t i) {
    x.valid[i] = uint8_t(is_valid(load_box(x.type, x.boxes, i), x.metas));
  });
}

}  // namespace frcnn::cuda
