# Builds csrc/cuda, and leaves what came of it in cuda_build.txt, for `frcnn check` to show.
# Only with FRCNN_CUDA=ON is a failure an error.
cmake_minimum_required(VERSION 3.22)

macro(give_up reason)
  file(REMOVE "${OUTPUT}/libfrcnn_cuda.so")
  file(WRITE "${OUTPUT}/cuda_build.txt" "not built: ${reason}\n")
  if(MODE STREQUAL "ON")
    message(FATAL_ERROR "FRCNN_CUDA is ON, but ${reason}")
  elseif(NOT MODE STREQUAL "OFF")
    message(STATUS "The CUDA kernels are not built: ${reason}")
  endif()
  return()
endmacro()

if(MODE STREQUAL "OFF")
  give_up("FRCNN_CUDA was OFF")
endif()
set(nvcc "$ENV{CUDACXX}")
if(NOT nvcc)
  unset(nvcc)
  find_program(nvcc nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
if(NOT nvcc)
  give_up("nvcc was not found in CUDACXX, CUDA_HOME, PATH or /usr/local/cuda")
endif()

# CMake would hide nvcc's own words, as about a host compiler that is too new for it.
if(DEFINED ENV{CUDAHOSTCXX})
  set(host -ccbin "$ENV{CUDAHOSTCXX}")
endif()
file(WRITE "${BINARY}/empty.cu" "")
execute_process(COMMAND "${nvcc}" ${host} -c empty.cu WORKING_DIRECTORY "${BINARY}"
                RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
if(NOT failed)
  file(REMOVE "${BINARY}/CMakeCache.txt")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/../csrc/cuda" -B "${BINARY}"
            -G "${GENERATOR}" -DCMAKE_BUILD_TYPE=Release "-DCMAKE_CXX_COMPILER=${CXX}"
            "-DCMAKE_CUDA_COMPILER=${nvcc}" "-DARCHITECTURES=${ARCHITECTURES}" "-DOUTPUT=${OUTPUT}"
    RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
endif()
if(NOT failed)
  include(ProcessorCount)
  ProcessorCount(jobs)
  execute_process(COMMAND "${CMAKE_COMMAND}" --build "${BINARY}" --parallel ${jobs}
                  RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
endif()
if(failed)
  message(NOTICE "${log}")
  # The compiler's own words if there are any, and otherwise CMake's.
  string(REGEX MATCH "[^\n]*(error|fatal) *:[^\n]*" cause "${log}")
  if(NOT cause)
    string(REGEX MATCH "CMake Error[^\n]*\n+([^\n]*\n*[^\n]*\n*[^\n]*)" cause "${log}")
    set(cause "${CMAKE_MATCH_1}")
  endif()
  if(NOT cause)
    set(cause "${failed}")
  endif()
  string(REGEX REPLACE "[\n \"\\\\$]+" " " cause "${cause}")
  string(STRIP "${cause}" cause)
  give_up("the build with ${nvcc} failed: ${cause}")
endif()
file(COPY_FILE "${BINARY}/summary.txt" "${OUTPUT}/cuda_build.txt")
