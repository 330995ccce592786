# Cross-compiles for 64-bit Arm with Debian's g++-aarch64-linux-gnu. Needs HEARTH_COMPUTE_ONLY.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# So that qemu needs no libraries of the target.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
