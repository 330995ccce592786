# Training is a library for each folder of train/, so that an edited model is quick to rebuild.

hearth_library(train_data hearth_hub hearth_text Snappy::snappy PkgConfig::zlib PkgConfig::zstd)
target_compile_options(hearth_train_data PRIVATE -O2)
hearth_library(train_exchange hearth_formats)
hearth_library(train_research hearth_base PkgConfig::toml)

hearth_library(train_recipes hearth_base PkgConfig::toml)
file(GLOB recipes CONFIGURE_DEPENDS src/train/recipes/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${recipes})
set(recipe_entries "")
foreach(recipe ${recipes})
  cmake_path(GET recipe STEM name)
  file(READ ${recipe} text)
  string(APPEND recipe_entries "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
configure_file(src/train/recipes/built_in.cpp.in built_in_recipes.cpp @ONLY)
target_sources(hearth_train_recipes PRIVATE ${PROJECT_BINARY_DIR}/built_in_recipes.cpp)
set_property(SOURCE ${PROJECT_BINARY_DIR}/built_in_recipes.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

hearth_library(train_tape hearth_train_backend)
hearth_library(train_models hearth_train_tape hearth_train_recipes)
hearth_library(train_run hearth_train_models hearth_train_data hearth_train_exchange
               hearth_train_research)
