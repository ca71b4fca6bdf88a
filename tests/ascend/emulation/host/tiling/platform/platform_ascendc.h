// Stands in for CANN's header of this name: the sizes of the emulated chip.
#pragma once

#include <cstdint>

namespace fe {
struct PlatFormInfos {
  uint32_t cores;
  uint64_t ub_bytes;
};
}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { UB };

class PlatformAscendC {
 public:
  explicit PlatformAscendC(fe::PlatFormInfos* chip) : chip_(chip) {}
  uint32_t GetCoreNumAiv() const { return chip_->cores; }
  void GetCoreMemSize(CoreMemType, uint64_t& bytes) const { bytes = chip_->ub_bytes; }

 private:
  fe::PlatFormInfos* chip_;
};

}  // namespace platform_ascendc
