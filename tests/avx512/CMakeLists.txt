# The conformance suite on the AVX-512 kernels' own sources, with each intrinsic done in software,
# so that any machine can check them. It needs SIMDe, and is built only when asked for by name.
add_library(emulated_avx512 OBJECT ${kernel_sources})
target_include_directories(emulated_avx512 PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(emulated_avx512 PRIVATE HEARTH_ISA=emulated HEARTH_REGISTER_BYTES=64)
target_compile_options(emulated_avx512 PRIVATE -Og -fno-exceptions -Wno-psabi
                       "SHELL:-include \"${CMAKE_CURRENT_SOURCE_DIR}/immintrin.h\"")

add_executable(test_avx512 ../compute/conformance_test.cpp)
target_compile_definitions(test_avx512 PRIVATE HEARTH_EMULATED_AVX512)
target_link_libraries(test_avx512 PRIVATE emulated_avx512 hearth_compute test_support)
