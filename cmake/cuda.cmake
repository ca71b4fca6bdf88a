# The CUDA library. Each setting may also be an environment variable, which is how pip passes it.
foreach(setting FRCNN_CUDA FRCNN_CUDA_ARCHITECTURES)
  if(NOT DEFINED ${setting})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()
string(TOUPPER "${FRCNN_CUDA}" FRCNN_CUDA)
if(NOT FRCNN_CUDA MATCHES "^(AUTO|ON|OFF|)$")
  message(FATAL_ERROR "FRCNN_CUDA must be AUTO, ON or OFF; got ${FRCNN_CUDA}")
endif()
string(REPLACE ";" "," architectures "${FRCNN_CUDA_ARCHITECTURES}")

add_custom_target(
  frcnn_cuda ALL
  COMMAND "${CMAKE_COMMAND}" "-DMODE=${FRCNN_CUDA}" "-DARCHITECTURES=${architectures}"
          "-DOUTPUT=${FRCNN_OUTPUT}" "-DBINARY=${CMAKE_BINARY_DIR}/cuda"
          "-DGENERATOR=${CMAKE_GENERATOR}" "-DCXX=${CMAKE_CXX_COMPILER}"
          -P "${CMAKE_CURRENT_LIST_DIR}/build_cuda.cmake"
  VERBATIM)
add_dependencies(frcnn_cuda frcnn)
