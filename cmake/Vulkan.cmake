# The Vulkan back end is a module for each job, beside the program. They are built wherever glslc and
# Vulkan's headers and loader are found.

set(HEARTH_MATRIX_GLSLC "" CACHE FILEPATH
    "A glslc of 2023.5 or later for the cooperative-matrix shaders, if the system's is older")
if(NOT HEARTH_VULKAN OR HEARTH_COMPUTE_ONLY OR HEARTH_SANITIZE)
  return()
endif()
find_package(Vulkan 1.3.216 QUIET)
find_program(HEARTH_GLSLC glslc)
if(NOT Vulkan_FOUND OR NOT HEARTH_GLSLC)
  return()
endif()

set(shader_folder ${PROJECT_BINARY_DIR}/shaders)
set(glslc_options --target-env=vulkan1.2 -Werror -I${PROJECT_SOURCE_DIR}/src)
set(matrix_glslc ${HEARTH_GLSLC})
if(HEARTH_MATRIX_GLSLC)
  set(matrix_glslc ${HEARTH_MATRIX_GLSLC})
endif()
file(CONFIGURE OUTPUT ${shader_folder}/probe.comp CONTENT
     "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${matrix_glslc} ${glslc_options} probe.comp WORKING_DIRECTORY ${shader_folder}
                RESULT_VARIABLE lacks_matrices OUTPUT_QUIET ERROR_QUIET)
set(has_matrices true)
if(lacks_matrices AND HEARTH_MATRIX_GLSLC)
  message(FATAL_ERROR "${HEARTH_MATRIX_GLSLC} cannot compile cooperative matrices")
elseif(lacks_matrices)
  set(has_matrices false)
endif()

file(GLOB runtime_sources CONFIGURE_DEPENDS src/compute/vulkan/runtime/*.cpp)
add_library(vulkan_runtime OBJECT ${runtime_sources})
target_link_libraries(vulkan_runtime PUBLIC hearth_formats Vulkan::Vulkan)

# A module has the sources and the shaders under its folder. The SPIR-V stays in the build folder
# too, for the checks to read.
function(hearth_vulkan_module name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  file(GLOB_RECURSE shaders CONFIGURE_DEPENDS ${folder}/*.comp)
  list(REMOVE_ITEM sources ${runtime_sources})
  if(NOT has_matrices)
    list(FILTER shaders EXCLUDE REGEX "\\.matrix\\.comp$")
  endif()

  file(MAKE_DIRECTORY ${shader_folder}/${name})
  set(binaries "")
  foreach(shader IN LISTS shaders)
    cmake_path(GET shader STEM LAST_ONLY stem)
    set(binary ${shader_folder}/${name}/${stem}.spv)
    set(compiler ${HEARTH_GLSLC})
    if(stem MATCHES "\\.matrix$")
      set(compiler ${matrix_glslc})
    endif()
    add_custom_command(OUTPUT ${binary} DEPENDS ${shader} DEPFILE ${binary}.d
        COMMAND ${compiler} ${glslc_options} -MD -MF ${binary}.d ${shader} -o ${binary}
        COMMENT "Compiling the shader ${stem}" VERBATIM)
    list(APPEND binaries ${binary})
  endforeach()

  set(table ${shader_folder}/${name}.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/EmbedShaders.cmake)
  add_custom_command(OUTPUT ${table} DEPENDS ${binaries} ${script}
      COMMAND ${CMAKE_COMMAND} "-Dbinaries=${binaries}" -Dhas_matrices=${has_matrices}
              -Dtable=${table} -P ${script}
      COMMENT "Embedding the shaders of ${name}" VERBATIM)
  add_library(${name}_shaders OBJECT ${table})
  target_include_directories(${name}_shaders PRIVATE src)
  set_target_properties(${name}_shaders PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

  add_library(${name} MODULE ${sources})
  target_link_libraries(${name} PRIVATE vulkan_runtime ${name}_shaders)
  set_property(GLOBAL APPEND PROPERTY hearth_vulkan_modules ${name})
endfunction()

hearth_vulkan_module(hearth-vulkan src/compute/vulkan)
hearth_vulkan_module(hearth-vulkan-train src/train/backend/vulkan)
hearth_vulkan_module(hearth-vulkan-amica src/amica/passes/vulkan)
