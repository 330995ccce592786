add_library(test_frameworks INTERFACE)

if(CMAKE_CROSSCOMPILING)
  # GoogleTest is built from Debian's copy of its source. There is no RapidCheck.
  set(gtest /usr/src/googletest/googletest)
  set(gmock /usr/src/googletest/googlemock)
  add_library(googletest STATIC ${gtest}/src/gtest-all.cc ${gmock}/src/gmock-all.cc
                                ${gtest}/src/gtest_main.cc)
  target_include_directories(googletest SYSTEM PUBLIC ${gtest}/include ${gmock}/include
                                               PRIVATE ${gtest} ${gmock})
  target_compile_options(googletest PRIVATE -O0 -w)
  target_link_libraries(test_frameworks INTERFACE googletest)
else()
  find_package(GTest REQUIRED)
  if(APPLE)
    find_package(rapidcheck QUIET)  # Homebrew does not have it
  else()
    find_package(rapidcheck REQUIRED)
  endif()
  target_link_libraries(test_frameworks INTERFACE GTest::gmock GTest::gtest_main
                                                  $<TARGET_NAME_IF_EXISTS:rapidcheck>)
endif()

# Takes the files that need RapidCheck out of a list, where a Mac lacks it.
function(hearth_keep_buildable_tests list)
  if(NOT APPLE OR TARGET rapidcheck)
    return()
  endif()
  foreach(file IN LISTS ${list})
    file(STRINGS ${file} needs_it REGEX "^#include <rapidcheck")
    if(needs_it)
      list(REMOVE_ITEM ${list} ${file})
    endif()
  endforeach()
  return(PROPAGATE ${list})
endfunction()

if(HEARTH_SANITIZE)
  # Optimizing the frameworks' templates, instrumented, takes minutes.
  add_compile_options(-O0)
endif()
