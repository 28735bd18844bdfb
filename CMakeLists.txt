cmake_minimum_required(VERSION 3.20...4.1)
project(lineal LANGUAGES CXX)

set(LINEAL_LEVELS "" CACHE STRING "CPU levels to build (baseline;v3;v4); empty is all")
set(LINEAL_SANITIZE "" CACHE STRING "A value for -fsanitize=")
option(LINEAL_WERROR "Treat compiler warnings as errors" OFF)
option(LINEAL_UNITY "Compile each folder as one unit: faster from scratch" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Packagers set EIGEN_INCLUDE_DIR and XSIMD_INCLUDE_DIR; otherwise the build requirements serve.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
  OUTPUT_VARIABLE python_path)
string(REPLACE "\\" "/" python_path "${python_path}")
find_path(EIGEN_INCLUDE_DIR Eigen/Core HINTS ${python_path}
          PATH_SUFFIXES cmeel.prefix/include/eigen3 eigen3 REQUIRED)
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp HINTS ${python_path} PATH_SUFFIXES pythran REQUIRED)

if(NOT LINEAL_LEVELS)
  set(LINEAL_LEVELS baseline)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
    list(APPEND LINEAL_LEVELS v3 v4)
  endif()
endif()

if(MSVC)
  set(flags_v3 /arch:AVX2)
  set(flags_v4 /arch:AVX512)
  set(common_flags /bigobj /utf-8)
else()
  set(flags_v3 -mavx2 -mfma -mbmi -mbmi2)
  set(flags_v4 ${flags_v3} -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl)
  # Contraction would break compensated sums; the kernels ask for fused multiply-adds by name.
  set(common_flags -Wall -Wextra -fno-math-errno -ffp-contract=off
                   $<$<BOOL:${LINEAL_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # In a unity build GCC takes source files for headers.
    list(APPEND common_flags -Wno-subobject-linkage)
    # It also reports the deliberately undefined lanes in its own AVX-512 headers.
    list(APPEND flags_v4 -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
endif()

file(GLOB inner_loops CONFIGURE_DEPENDS cpp/kernels/*.cpp cpp/design/*.cpp cpp/reduce/*.cpp
                                        cpp/descent/*.cpp)
file(GLOB_RECURSE the_rest CONFIGURE_DEPENDS cpp/*.cpp)
foreach(source IN LISTS the_rest)
  # Each unit parses Eigen again, so small folders share one.
  string(REGEX REPLACE ".*/cpp/([a-z]+)/.*" "\\1" group ${source})
  string(REGEX REPLACE "^(loss|plan)$" "objective" group ${group})
  string(REGEX REPLACE "^design$" "reduce" group ${group})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
list(REMOVE_ITEM the_rest ${inner_loops})

# One extension per level: Eigen's alignment depends on the flags, so levels never share a link.
foreach(level IN LISTS LINEAL_LEVELS)
  set(module _lineal_${level})
  add_library(loops_${level} OBJECT ${inner_loops})
  pybind11_add_module(${module} ${the_rest} $<TARGET_OBJECTS:loops_${level}>)
  foreach(target loops_${level} ${module})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${LINEAL_UNITY} UNITY_BUILD_MODE GROUP
                          POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
    target_include_directories(${target} PRIVATE cpp)
    target_include_directories(${target} SYSTEM PRIVATE ${EIGEN_INCLUDE_DIR} ${XSIMD_INCLUDE_DIR})
    target_compile_definitions(${target} PRIVATE EIGEN_MPL2_ONLY)
    target_compile_options(${target} PRIVATE ${common_flags} ${flags_${level}})
    target_link_libraries(${target} PRIVATE Threads::Threads)
    if(LINEAL_SANITIZE)
      target_compile_options(${target} PRIVATE -O1 -g1 -fsanitize=${LINEAL_SANITIZE} -fno-sanitize-recover=all)
      target_link_options(${target} PRIVATE -fsanitize=${LINEAL_SANITIZE})
    endif()
  endforeach()
  if(NOT MSVC AND NOT LINEAL_SANITIZE)
    target_compile_options(${module} PRIVATE -O2)  # only the inner loops repay -O3
  endif()
  target_compile_definitions(${module} PRIVATE LINEAL_MODULE=${module}
    LINEAL_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
  install(TARGETS ${module} DESTINATION lineal/_runtime)
endforeach()
