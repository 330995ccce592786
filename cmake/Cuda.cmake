# The CUDA back end is a module beside the program, built wherever nvcc 12 or later is found.

set(HEARTH_CUDA_ARCHITECTURES "" CACHE STRING
    "Compute capabilities to build for, such as 86;120. The default is this machine's, or else 75")
find_program(HEARTH_NVCC nvcc PATHS /usr/local/cuda/bin)
if(NOT HEARTH_CUDA OR NOT HEARTH_NVCC OR HEARTH_COMPUTE_ONLY OR HEARTH_SANITIZE)
  return()
endif()
execute_process(COMMAND ${HEARTH_NVCC} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
  message(WARNING "${HEARTH_NVCC} is older than CUDA 12, so there will be no CUDA back end")
  return()
endif()

set(architectures ${HEARTH_CUDA_ARCHITECTURES})
if(NOT architectures)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE cards ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${cards}")
  list(FILTER architectures EXCLUDE REGEX "^([0-6]\\.|7\\.[0-4])")
  list(TRANSFORM architectures REPLACE "\\." "")
  list(REMOVE_DUPLICATES architectures)
endif()
if(NOT architectures AND HEARTH_THIS_MACHINE)
  return()
elseif(NOT architectures)
  set(architectures 75)  # with its PTX, which the driver compiles for any later card
endif()

set(CMAKE_CUDA_COMPILER ${HEARTH_NVCC})
set(CMAKE_CUDA_ARCHITECTURES ${architectures})
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # which CMake 3.25.1 does not know
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
if(CCACHE)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

file(GLOB cuda_kernel_sources CONFIGURE_DEPENDS src/compute/cuda/kernels/*.cu)
add_library(cuda_kernels OBJECT ${cuda_kernel_sources})
target_include_directories(cuda_kernels PRIVATE src)
# Contraction is off for the same reason as on the CPU.
set_target_properties(cuda_kernels PROPERTIES CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF
    COMPILE_OPTIONS "--expt-relaxed-constexpr;--fmad=false;-lineinfo")
set(CMAKE_CUDA_FLAGS_RELEASE "-O1 -DNDEBUG")
if(HEARTH_WERROR)
  target_compile_options(cuda_kernels PRIVATE -Werror=all-warnings)
endif()

# What all the modules stand on.
file(GLOB runtime_sources src/compute/cuda/cards.cpp src/compute/cuda/library.cpp
                          src/compute/cuda/runtime.cpp)
add_library(cuda_runtime OBJECT ${runtime_sources})
target_link_libraries(cuda_runtime PUBLIC hearth_formats CUDA::cudart_static)

file(GLOB cuda_sources CONFIGURE_DEPENDS src/compute/cuda/*.cpp)
list(REMOVE_ITEM cuda_sources ${runtime_sources})
add_library(hearth-cuda MODULE ${cuda_sources} $<TARGET_OBJECTS:cuda_kernels>)
target_link_libraries(hearth-cuda PRIVATE cuda_runtime)

add_library(cuda_amica_kernels OBJECT src/amica/passes/cuda/pass.cu)
add_library(hearth-cuda-amica MODULE src/amica/passes/cuda/passes.cpp
                                     $<TARGET_OBJECTS:cuda_amica_kernels>)
target_link_libraries(hearth-cuda-amica PRIVATE cuda_runtime)

# Training uses instructions that only Hopper has, so there it is built for that very chip.
list(TRANSFORM architectures REPLACE "^90(-real|-virtual)?$" "90a-real")
file(GLOB training_kernel_files CONFIGURE_DEPENDS src/train/backend/cuda/kernels/*.cu)
add_library(cuda_training_kernels OBJECT ${training_kernel_files})
set_property(TARGET cuda_training_kernels PROPERTY CUDA_ARCHITECTURES ${architectures})
foreach(target cuda_training_kernels cuda_amica_kernels)
  target_include_directories(${target} PRIVATE src)
  set_target_properties(${target} PROPERTIES CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF
      COMPILE_OPTIONS "--expt-relaxed-constexpr;-lineinfo")
  if(HEARTH_WERROR)
    target_compile_options(${target} PRIVATE -Werror=all-warnings)
  endif()
endforeach()

file(GLOB cuda_training_sources CONFIGURE_DEPENDS src/train/backend/cuda/*.cpp)
add_library(hearth-cuda-train MODULE ${cuda_training_sources}
                                     $<TARGET_OBJECTS:cuda_training_kernels>)
target_link_libraries(hearth-cuda-train PRIVATE cuda_runtime)
