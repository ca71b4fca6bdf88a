// Greedy NMS of boxes (N, 4) within each of their groups (N,). The groups ascend, and each group's
// boxes are best first. The result (N,) is 1 for a kept box. A box with a NaN is never kept and
// never suppresses, which also serves for padding. The one parameter is the IoU threshold.
//
// Greedy NMS is sequential, so each group (an image, level or class) goes to one core. Every kept
// box raises the "worst overlap" of the later boxes of a tile in one vector pass. Before a tile is
// walked, the boxes kept from earlier tiles are streamed past it, so a group may be of any size.
#include "det_boxes.h"

namespace det {

class NmsMask {
 public:
  __aicore__ inline NmsMask(TPipe& pipe, GM_ADDR boxes, GM_ADDR groups, GM_ADDR params,
                            GM_ADDR keep, const DetNmsMaskTiling& tiling)
      : pipe_(pipe), n_(tiling.n), tile_(tiling.tile) {
    Bind(boxes_, boxes, 4 * n_);
    Bind(groups_, groups, n_);
    Bind(keep_, keep, n_);
    GlobalTensor<float> values;
    Bind(values, params, 1);
    threshold_ = values.GetValue(0);

    pipe.InitBuffer(boxes_in_, kDoubleBuffer, 4 * tile_ * sizeof(float));
    pipe.InitBuffer(keep_in_, kDoubleBuffer, tile_ * sizeof(int32_t));
    pipe.InitBuffer(keep_out_, 1, tile_ * sizeof(int32_t));
    planes_.Init(pipe, kBoxPlanes + 1, tile_);
    pairs_.Init(pipe, kBoxPlanes, tile_);
    masks_.Init(pipe, 4, tile_);
  }

  // A core takes the groups that start within its share of the boxes.
  __aicore__ inline void Process() {
    const Share share(n_);
    for (int64_t start = share.begin == 0 ? 0 : GroupEnd(share.begin - 1); start < share.end;) {
      const int64_t size = GroupEnd(start) - start;
      for (int64_t first = 0; first < size; first += tile_) {
        Tile(start, first, TileSize(first, size, tile_));
      }
      start += size;
    }
  }

 private:
  static constexpr int32_t kWorst = kBoxPlanes;  // the last plane of planes_

  __aicore__ inline int64_t GroupEnd(int64_t member) {
    const int32_t group = groups_.GetValue(member);
    int64_t end = n_;
    while (member + 1 < end) {
      const int64_t middle = (member + end) / 2;
      if (groups_.GetValue(middle) == group) {
        member = middle;
      } else {
        end = middle;
      }
    }
    return end;
  }

  __aicore__ inline void Tile(int64_t start, int64_t first, int32_t count) {
    const Ints keep = keep_out_.AllocTensor<int32_t>();
    Duplicate(keep, static_cast<int32_t>(0), count);
    const int32_t live = LoadTile(start + first, count);
    if (live > 0 && first > 0) {
      Order<HardEvent::MTE3_MTE2>(pipe_);
      for (int64_t earlier = 0; earlier < first; earlier += tile_) {
        SuppressByEarlier(start + earlier, live);
      }
      Order<HardEvent::V_S>(pipe_);
    }
    for (int32_t i = 0; i < live; ++i) {
      if (planes_[kWorst].GetValue(i) > threshold_) continue;
      keep.SetValue(i, static_cast<int32_t>(1));
      if (i + 1 == live) break;
      float box[kBoxPlanes];
      for (int32_t k = 0; k < kBoxPlanes; ++k) box[k] = planes_[k].GetValue(i);
      // Starting on a block reaches back over a few boxes, which are already decided.
      Suppress(box, (i + 1) / kBlockFloats * kBlockFloats, live);
      Order<HardEvent::V_S>(pipe_);
    }
    Order<HardEvent::S_MTE3>(pipe_);
    Store(keep_out_, keep_[start + first], keep, Rows<int32_t>(count));
  }

  // Returns the length of the tile without its trailing padding.
  __aicore__ inline int32_t LoadTile(int64_t first, int32_t count) {
    Floats rows = Load(boxes_in_, boxes_[4 * first], Rows<float>(4 * count));
    Split(planes_, 0, rows, count);
    boxes_in_.FreeTensor(rows);
    const int32_t lanes = RoundUp(count, kRepeatFloats);
    const Floats worst = planes_[kWorst];
    for (int32_t i = 0; i < 4; ++i) Compare(masks_[i], planes_[i], planes_[i], CMPMODE::EQ, lanes);
    Duplicate(worst, -kLargest, lanes);
    masks_.Intersect(4, lanes);
    Select(worst, masks_[0], worst, kLargest, SELMODE::VSEL_TENSOR_SCALAR_MODE, lanes);
    Order<HardEvent::V_S>(pipe_);
    while (count > 0 && masks_.Words(0).GetValue((count - 1) / 16) == 0) {
      count = (count - 1) / 16 * 16;
    }
    if (count == 0) return 0;
    MeasureAreas(planes_, pairs_, masks_, 0.0f, lanes);
    ReplaceDegenerate(planes_, masks_, lanes);
    Order<HardEvent::V_S>(pipe_);
    return count;
  }

  __aicore__ inline void SuppressByEarlier(int64_t first, int32_t live) {
    Floats rows = Load(boxes_in_, boxes_[4 * first], Rows<float>(4 * tile_));
    Ints kept = Load(keep_in_, keep_[first], Rows<int32_t>(tile_));
    Order<HardEvent::MTE2_S>(pipe_);
    for (int32_t i = 0; i < tile_; ++i) {
      if (kept.GetValue(i) == 0) continue;
      float box[kBoxPlanes];
      for (int32_t k = 0; k < 4; ++k) box[k] = rows.GetValue(4 * i + k);
      const float width = box[kX2] - box[kX1];
      box[kArea] = width * (box[kY2] - box[kY1]);
      if (width > 0.0f && box[kArea] > 0.0f && box[kArea] <= kLargest) Suppress(box, 0, live);
    }
    boxes_in_.FreeTensor(rows);
    keep_in_.FreeTensor(kept);
  }

  __aicore__ inline void Suppress(const float* box, int32_t begin, int32_t end) {
    const int32_t count = end - begin;
    for (int32_t k = 0; k < kBoxPlanes; ++k) {
      Pair(pairs_[k], planes_[k][begin], box[k], k, false, count);
    }
    PairIou(pairs_[0], pairs_, 0.0f, count);
    Max(planes_[kWorst][begin], planes_[kWorst][begin], pairs_[0], count);
    VectorBarrier();
  }

  TPipe& pipe_;
  const int64_t n_;
  const int32_t tile_;
  float threshold_;
  GlobalTensor<float> boxes_;
  GlobalTensor<int32_t> groups_, keep_;
  InQueue boxes_in_, keep_in_;
  OutQueue keep_out_;
  Planes planes_, pairs_;
  Masks masks_;
};

}  // namespace det

extern "C" __global__ __aicore__ void det_nms_mask(GM_ADDR boxes, GM_ADDR groups, GM_ADDR params,
                                                   GM_ADDR keep, GM_ADDR workspace,
                                                   GM_ADDR tiling) {
  GET_TILING_DATA(sizes, tiling);
  AscendC::TPipe pipe;
  det::NmsMask op(pipe, boxes, groups, params, keep, sizes);
  op.Process();
}
