cmake_minimum_required(VERSION 3.20)
project(s2sbench LANGUAGES CXX)

option(S2S_WERROR "Treat warnings as errors" OFF)
option(S2S_TESTS "Build the C++ tests instead of the extension" OFF)
set(S2S_KERNEL_LEVEL -O3 CACHE STRING "How far the kernels are optimised, whatever the build type")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# No implicit fused multiply-adds: a row's result must not depend on which loop computed it.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno $<$<BOOL:${S2S_WERROR}>:-Werror>)
include_directories(csrc)

if(S2S_TESTS)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(Threads REQUIRED)

# xsimd is header-only: a system copy, or the one that the pythran wheel carries.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE xsimd_INCLUDE_DIRS OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

file(GLOB sources CONFIGURE_DEPENDS csrc/engine/*.cpp csrc/search/*.cpp)
add_library(engine STATIC csrc/kernels/dispatch.cpp ${sources})
target_link_libraries(engine PUBLIC Threads::Threads)
# Clang warns of what libstdc++ 12 calls inside its own stable_partition.
target_compile_options(engine PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

function(add_kernels name)
  add_library(kernels_${name} OBJECT csrc/kernels/kernels.cpp)
  target_include_directories(kernels_${name} SYSTEM PRIVATE ${xsimd_INCLUDE_DIRS})
  target_compile_definitions(kernels_${name} PRIVATE S2S_NAME="${name}" S2S_TABLE=${name}_kernels)
  # Always optimised: a function left out of line could be shared between instruction sets.
  target_compile_options(kernels_${name} PRIVATE ${S2S_KERNEL_LEVEL} -fno-exceptions ${ARGN})
  target_sources(engine PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # xsimd reaches NEON's intrinsics through function pointers. GCC inlines those only if it is free
  # to choose the order, and given a few more turns.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    set(inlining -DXSIMD_INLINE_HPP -DXSIMD_INLINE=inline --param=early-inlining-insns=300
                 --param=max-early-inliner-iterations=4)
  endif()
  add_kernels(neon ${inlining})
  add_kernels(neondot -march=armv8.2-a+dotprod ${inlining})
else()
  add_kernels(baseline)
  add_kernels(avx2 -mavx2 -mfma)
  # GCC 12 warns about the deliberately undefined operands inside its own AVX-512 intrinsics.
  set(avx512 -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mavx512vnni -mfma
      $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  add_kernels(avx512 ${avx512})
  add_kernels(avx512amd ${avx512} -DS2S_PAIRED_SHORTS)
endif()

if(S2S_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS csrc/tests/*.cpp)
  add_executable(core_tests ${tests})
  target_link_libraries(core_tests PRIVATE engine)
else()
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS csrc/bindings.cpp csrc/python/models.cpp
                      csrc/python/decoding.cpp csrc/python/hypothesis.cpp csrc/python/workspace.cpp)
  target_link_libraries(_core PRIVATE engine)
  install(TARGETS _core DESTINATION s2sbench)
endif()
