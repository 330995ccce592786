# AMICA is a library for each folder of amica/.

hearth_library(amica_fit hearth_amica_passes Eigen3::Eigen)
hearth_library(amica_recordings hearth_base PkgConfig::matio)
hearth_library(amica_results hearth_amica_fit hearth_amica_recordings)
