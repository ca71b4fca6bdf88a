# libfrcnn_cuda.so. It is a project of its own, so that no fault here can stop the main build.
# cmake/cuda.cmake runs it.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES OFF)
project(frcnn_cuda LANGUAGES CXX CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 11.6)
  message(FATAL_ERROR "CUDA 11.6 or later is needed; nvcc is ${CMAKE_CUDA_COMPILER_VERSION}")
endif()

if(NOT ARCHITECTURES)
  set(ARCHITECTURES 75,80,86)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 11.8)
    string(APPEND ARCHITECTURES ,90)
  endif()
endif()
string(REGEX MATCHALL "[0-9]+" numbers "${ARCHITECTURES}")
list(SORT numbers COMPARE NATURAL)
list(GET numbers 0 oldest)
list(TRANSFORM numbers PREPEND sm_)
list(JOIN numbers , machines)

set(root "${CMAKE_SOURCE_DIR}/../..")
file(GLOB sources CONFIGURE_DEPENDS *.cu "${root}/custom_ops/aot/cuda/*.cpp")
add_library(frcnn_cuda MODULE ${sources})
set_target_properties(
  frcnn_cuda PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
  LIBRARY_OUTPUT_DIRECTORY "${OUTPUT}" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
target_include_directories(frcnn_cuda PRIVATE "${root}/csrc" "${root}/custom_ops")
target_include_directories(frcnn_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(frcnn_cuda PRIVATE FRCNN_OLDEST_ARCHITECTURE=${oldest})
# The kernels use nothing newer than the oldest architecture, so one PTX serves them all, and nvcc's
# slow front end runs once. A fused multiply-add would make decisions differ from the CPU's.
set(nvcc_flags "--generate-code=arch=compute_${oldest},code=[${machines},compute_${oldest}]"
               --fmad=false --extended-lambda)
target_compile_options(frcnn_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_flags}>")
target_link_directories(frcnn_cuda PRIVATE "${OUTPUT}")
target_link_libraries(frcnn_cuda PRIVATE frcnn)
target_link_options(frcnn_cuda PRIVATE "LINKER:--version-script=${CMAKE_SOURCE_DIR}/exports.map")

file(WRITE "${CMAKE_BINARY_DIR}/summary.txt"
     "built with CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${machines} and PTX\n")
