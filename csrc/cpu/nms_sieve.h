#pragma once

#include "cpu/nms.h"

namespace frcnn::cpu {

// suppress(), by sieving out the pairs that are too unlike to overlap by the threshold. Gives up
// and returns -1 where too many pairs pass.
template <class Number>
int64_t by_sieve(const BoxOf<Number>* boxes, int64_t count, const Suppression& rule, int32_t* kept);

}  // namespace frcnn::cpu
