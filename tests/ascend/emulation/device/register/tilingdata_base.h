// Reads a host tiling definition as the plain struct that the kernel sees.
#pragma once

#include <stdint.h>

namespace optiling {}
using namespace optiling;

#define BEGIN_TILING_DATA_DEF(Name) struct Name {
#define TILING_DATA_FIELD_DEF(type, name) type name
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(Op, Name) using RegisteredTiling = Name;
