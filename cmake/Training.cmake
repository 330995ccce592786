# Training is a library for each folder of train/, so that an edited model is quick to rebuild.

hearth_library(train_data hearth_hub hearth_text PkgConfig::snappy PkgConfig::zlib PkgConfig::zstd)
target_compile_options(hearth_train_data PRIVATE -O2)
hearth_library(train_exchange hearth_formats)
hearth_library(train_research hearth_base PkgConfig::toml)
