#pragma once

#include "train/backend/backend.h"

namespace hearth::train {

/// Defines each operation in plain float64. Its new memory holds NaN.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace hearth::train
