# The conformance suite on the AVX-512 kernels' own sources, with each intrinsic done in software,
# so that any machine can check them. It needs SIMDe, and is built only when asked for by name.
add_library(emulated_avx512 OBJECT ${kernel_sources})
add_library(emulated_avx512_training OBJECT ${training_kernel_sources})
foreach(target emulated_avx512 emulated_avx512_training)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE HEARTH_ISA=emulated HEARTH_REGISTER_BYTES=64)
  target_compile_options(${target} PRIVATE -Og -fno-exceptions -Wno-psabi
                         "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/immintrin.h\"")
endforeach()

add_executable(test_avx512 ../compute/conformance_test.cpp ../train/backend/conformance_test.cpp)
target_compile_definitions(test_avx512 PRIVATE HEARTH_EMULATED_AVX512)
target_link_libraries(test_avx512 PRIVATE emulated_avx512 emulated_avx512_training
                                          hearth_train_backend test_support)
