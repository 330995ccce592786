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
  find_package(rapidcheck REQUIRED)
  target_link_libraries(test_frameworks INTERFACE GTest::gmock GTest::gtest_main rapidcheck)
endif()

if(HEARTH_SANITIZE)
  # Optimizing the frameworks' templates, instrumented, takes minutes.
  add_compile_options(-O0)
endif()
