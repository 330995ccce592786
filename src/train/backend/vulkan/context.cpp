#include "train/backend/vulkan/context.h"

namespace hearth::train::vk {
namespace {

/// Attention shares each row of a matrix among one to four lanes, and a product keeps two pairs of
/// tiles in shared memory.
bool suits_matrix_kernels(const Abilities& abilities) {
  const int side = abilities.matrix_size;
  return abilities.subgroup_size >= side && abilities.subgroup_size <= 4 * side &&
         abilities.shared_bytes >= size_t{2560} * side;
}

}  // namespace

Context::Context(int card, bool wants_matrices)
    : Runtime(card),
      matrix_size(wants_matrices && suits_matrix_kernels(abilities) ? abilities.matrix_size : 0) {}

}  // namespace hearth::train::vk
