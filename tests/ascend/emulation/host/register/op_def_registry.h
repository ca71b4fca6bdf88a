// Stands in for CANN's header of this name: operator definitions, and the contexts of their
// shape, type and tiling functions. Lower-case members are the emulation's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

namespace fe {
struct PlatFormInfos;
}

namespace ge {
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xffffffff;
enum DataType { DT_FLOAT, DT_FLOAT16, DT_INT32 };
enum Format { FORMAT_ND };
}  // namespace ge

namespace gert {

struct Shape {
  Shape() {}
  Shape(std::initializer_list<int64_t> sizes) : dims(sizes) {}
  size_t GetDimNum() const { return dims.size(); }
  int64_t GetDim(size_t axis) const { return dims.at(axis); }
  int64_t GetShapeSize() const {
    int64_t size = 1;
    for (int64_t dim : dims) size *= dim;
    return size;
  }
  std::vector<int64_t> dims;
};

struct StorageShape {
  const Shape& GetOriginShape() const { return shape; }
  Shape shape;
};

struct InferShapeContext {
  const Shape* GetInputShape(size_t i) const { return &inputs.at(i); }
  Shape* GetOutputShape(size_t i) { return &outputs.at(i); }
  std::vector<Shape> inputs, outputs;
};

struct InferDataTypeContext {
  ge::DataType GetInputDataType(size_t i) const { return inputs.at(i); }
  ge::graphStatus SetOutputDataType(size_t i, ge::DataType type) {
    outputs.at(i) = type;
    return ge::GRAPH_SUCCESS;
  }
  std::vector<ge::DataType> inputs, outputs;
};

struct TilingData {
  void* GetData() { return bytes; }
  size_t GetCapacity() const { return sizeof bytes; }
  void SetDataSize(size_t value) { size = value; }
  uint8_t bytes[256];
  size_t size;
};

struct TilingContext {
  const StorageShape* GetInputShape(size_t i) const { return &inputs.at(i); }
  fe::PlatFormInfos* GetPlatformInfo() const { return chip; }
  TilingData* GetRawTilingData() { return &data; }
  size_t* GetWorkspaceSizes(size_t) { return &workspace; }
  void SetBlockDim(uint32_t count) { cores = count; }
  std::vector<StorageShape> inputs;
  fe::PlatFormInfos* chip;
  TilingData data;
  size_t workspace;
  uint32_t cores;
};

}  // namespace gert

namespace ops {

enum Option { REQUIRED };

struct OpParamDef {
  OpParamDef& ParamType(Option) { return *this; }
  OpParamDef& DataType(std::vector<ge::DataType> values) { return types = values, *this; }
  OpParamDef& Format(std::vector<ge::Format> values) { return formats = values, *this; }
  OpParamDef& AutoContiguous() { return *this; }
  std::vector<ge::DataType> types;
  std::vector<ge::Format> formats;
};

struct OpAICoreDef {
  OpAICoreDef& SetTiling(ge::graphStatus (*function)(gert::TilingContext*)) {
    return tiling = function, *this;
  }
  void AddConfig(const char* chip) { chips.push_back(chip); }
  ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
  std::vector<std::string> chips;
};

class OpDef {
 public:
  explicit OpDef(const char*) {}
  OpParamDef& Input(const char*) { return inputs.emplace_back(), inputs.back(); }
  OpParamDef& Output(const char*) { return outputs.emplace_back(), outputs.back(); }
  OpDef& SetInferShape(ge::graphStatus (*function)(gert::InferShapeContext*)) {
    return infer_shape = function, *this;
  }
  OpDef& SetInferDataType(ge::graphStatus (*function)(gert::InferDataTypeContext*)) {
    return infer_type = function, *this;
  }
  OpAICoreDef& AICore() { return core; }

  std::deque<OpParamDef> inputs, outputs;
  ge::graphStatus (*infer_shape)(gert::InferShapeContext*) = nullptr;
  ge::graphStatus (*infer_type)(gert::InferDataTypeContext*) = nullptr;
  OpAICoreDef core;
};

inline std::map<std::string, OpDef>& registry() {
  static std::map<std::string, OpDef> definitions;
  return definitions;
}

}  // namespace ops

#define OP_ADD(Name) \
  static const bool registered_##Name = ops::registry().emplace(#Name, Name(#Name)).second
