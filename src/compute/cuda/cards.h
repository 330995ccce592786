#pragma once

#include "compute/cuda/runtime.h"
#include "compute/gpu_module.h"

// How each CUDA module finds its card.

namespace hearth::cuda {

/// At least 1.
int count_cards();

/// Makes a card current, or says why it cannot serve.
cudaDeviceProp choose_card(int number);

/// Sets what the kernels need to know of the current card.
void fit_to_card(Context& context, const cudaDeviceProp& card);

}  // namespace hearth::cuda
