# What differs between Linux and macOS, and between their C++ libraries.

if(APPLE)
  set(other_system linux)
  # Homebrew keeps those libraries aside of which macOS has a version of its own.
  execute_process(COMMAND brew --prefix OUTPUT_VARIABLE homebrew OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_QUIET)
  if(homebrew)
    list(APPEND CMAKE_PREFIX_PATH ${homebrew}/opt/curl ${homebrew}/opt/libedit ${homebrew}/opt/zlib
                                  ${homebrew}/opt/openssl@3 ${homebrew})
    include_directories(SYSTEM ${homebrew}/include)
  endif()
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  set(other_system macos)
else()
  message(FATAL_ERROR "Hearth runs on Linux and macOS. On Windows, use WSL2: see docs/platforms.md")
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "AppleClang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 17)
  message(FATAL_ERROR "Hearth needs the command line tools of Xcode 16.3 or later; update them in "
                      "System Settings, under Software Update")
endif()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_LIBCPP_VERSION version HEARTH_HAS_LIBCXX)
if(HEARTH_HAS_LIBCXX)
  # Before version 20 it hides std::jthread and std::stop_token, which need only its headers.
  add_compile_definitions(_LIBCPP_ENABLE_EXPERIMENTAL)
  # Boost 1.74 would use std::result_of, which it no longer has.
  add_compile_definitions(BOOST_ASIO_HAS_STD_INVOKE_RESULT)
  # It tells types apart by address, so a module must find the program's exception types.
  set(CMAKE_ENABLE_EXPORTS ON)
endif()
