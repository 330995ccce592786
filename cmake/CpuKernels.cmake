# The CPU kernels are built once for each instruction set, each time in a namespace of that name.

# The code around them has loops of its own that the compiler should vectorize.
file(GLOB driver_sources CONFIGURE_DEPENDS src/compute/cpu/*.cpp)
add_library(cpu_driver OBJECT ${driver_sources})
target_link_libraries(cpu_driver PRIVATE hearth_formats)
target_compile_options(cpu_driver PRIVATE -O3)
target_sources(hearth_compute PRIVATE $<TARGET_OBJECTS:cpu_driver>)

file(GLOB kernel_sources CONFIGURE_DEPENDS src/compute/cpu/kernels/*.cpp)
file(GLOB training_kernel_sources CONFIGURE_DEPENDS src/train/backend/cpu/kernels/*.cpp)
set(cpu_features "")
if(EXISTS /proc/cpuinfo)
  file(STRINGS /proc/cpuinfo cpu_features REGEX "^(flags|Features)" LIMIT_COUNT 1)
endif()

# `feature` is the word in /proc/cpuinfo that shows that this machine could run them.
function(add_kernels isa register_bytes feature)
  if(HEARTH_THIS_MACHINE AND feature AND cpu_features AND NOT cpu_features MATCHES " ${feature}")
    return()
  elseif(HEARTH_FUZZ AND feature)
    return()
  endif()
  add_library(kernels_${isa} OBJECT ${kernel_sources})
  add_library(training_kernels_${isa} OBJECT ${training_kernel_sources})
  add_library(amica_kernels_${isa} OBJECT src/amica/passes/cpu/kernels/block.cpp)
  foreach(target kernels_${isa} training_kernels_${isa} amica_kernels_${isa})
    target_include_directories(${target} PRIVATE src)
    target_compile_definitions(${target} PRIVATE HEARTH_ISA=${isa}
                                                 HEARTH_REGISTER_BYTES=${register_bytes})
    target_compile_options(${target} PRIVATE -O2 -fno-math-errno -fno-exceptions ${ARGN})
    if(HEARTH_SANITIZE)
      # Unrolled, with a check at every access, the kernels take many minutes to compile. The
      # checks of pointers would double that, and AddressSanitizer sees where a bad one is used.
      target_compile_options(${target} PRIVATE -Og -fno-inline -fno-sanitize-address-use-after-scope
                                               -fno-sanitize=null,pointer-overflow,object-size)
    endif()
  endforeach()
  target_sources(hearth_compute PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
  target_sources(hearth_train_backend PRIVATE $<TARGET_OBJECTS:training_kernels_${isa}>)
  # No sum of AMICA's has two instantiations that must round alike.
  target_compile_options(amica_kernels_${isa} PRIVATE -ffp-contract=fast)
  target_sources(hearth_amica_passes PRIVATE $<TARGET_OBJECTS:amica_kernels_${isa}>)
  string(TOUPPER ${isa} name)
  target_compile_definitions(hearth_amica_passes PRIVATE HEARTH_HAS_${name})
  target_compile_definitions(hearth_train_backend PRIVATE HEARTH_HAS_${name})
  target_compile_definitions(cpu_driver PRIVATE HEARTH_HAS_${name})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  # GCC 12 warns falsely about its own AVX-512 intrinsics.
  add_kernels(avx512 64 avx512_vnni ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
              -mavx512vnni $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  add_kernels(avx2 32 avx2 ${avx2_flags})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon 16 asimddp -march=armv8.2-a+dotprod)
endif()
add_kernels(portable 16 "")
