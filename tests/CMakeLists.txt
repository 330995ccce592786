include(../cmake/TestDependencies.cmake)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PRIVATE HEARTH_TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC hearth_formats test_frameworks)

add_subdirectory(avx512 EXCLUDE_FROM_ALL)

# One program a folder, as in src/.
foreach(folder base formats hub images text compute models tiers engine server train_data
               train_exchange train_research train_backend train_run amica_passes amica_fit
               amica_recordings amica_results cli)
  string(REPLACE "_" "/" path ${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${path}/*.cpp)
  hearth_keep_buildable_tests(sources)
  if(sources AND TARGET hearth_${folder})
    add_executable(test_${folder} ${sources})
    target_link_libraries(test_${folder} PRIVATE hearth_${folder} test_support)
    add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
    set_tests_properties(${folder} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endforeach()

if(NOT HEARTH_COMPUTE_ONLY)
  # It takes the engine to run a model, and the command line is tested through the program itself.
  target_link_libraries(test_models PRIVATE hearth_engine)
  target_link_libraries(test_images PRIVATE PkgConfig::crypto)
  target_sources(test_train_data PRIVATE hub/mock_hub.cpp hub/mock_server.cpp)
  target_sources(test_server PRIVATE hub/mock_hub.cpp hub/mock_server.cpp)
  target_sources(test_cli PRIVATE hub/mock_hub.cpp hub/mock_server.cpp)
  target_link_libraries(test_train_exchange PRIVATE hearth_engine)
  add_dependencies(test_cli hearth)
  target_compile_definitions(test_cli PRIVATE HEARTH_PROGRAM="$<TARGET_FILE:hearth>")

  if(TARGET hearth-vulkan AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    add_library(vulkan_faults MODULE vulkan/faults.cpp)
    target_link_libraries(vulkan_faults PRIVATE Vulkan::Vulkan ${CMAKE_DL_LIBS})
    target_link_options(vulkan_faults PRIVATE LINKER:--no-as-needed)
    add_dependencies(test_cli vulkan_faults)
  endif()

  # For the page's tests, which are in Python.
  add_executable(write_tiny_model web/write_model.cpp)
  target_link_libraries(write_tiny_model PRIVATE hearth_text test_support)

  # Only for clang-tidy to see: scripts/fuzz has a build of its own.
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE hearth_server test_support)

  # For ThreadSanitizer: only the tests of the tiers, the scheduler, HTTP and downloads.
  file(GLOB threaded_sources CONFIGURE_DEPENDS tiers/disk_*.cpp engine/scheduling/*.cpp
       server/http/*.cpp server/hosting/*.cpp)
  add_executable(test_threads EXCLUDE_FROM_ALL ${threaded_sources} engine/narrow_model.cpp
                 engine/gpu_tier_test.cpp server/scripted.cpp server/library/downloads_test.cpp
                 hub/mock_hub.cpp hub/mock_server.cpp)
  target_link_libraries(test_threads PRIVATE hearth_server test_support)
  target_compile_options(test_threads PRIVATE -O0)
  set_target_properties(test_threads PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
