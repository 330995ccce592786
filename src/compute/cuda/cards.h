#pragma once

#include <string_view>

#include "compute/cuda/runtime.h"

// How each CUDA module finds its card.

namespace hearth::cuda {

void require_same_build(std::string_view module, std::string_view callers_version);

/// At least 1.
int count_cards();

/// Makes a card current, or says why it cannot serve.
cudaDeviceProp choose_card(int number);

/// Sets what the kernels need to know of the current card.
void fit_to_card(Context& context, const cudaDeviceProp& card);

}  // namespace hearth::cuda
