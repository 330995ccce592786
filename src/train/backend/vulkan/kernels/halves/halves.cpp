#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/halves/jobs.h"

namespace hearth::train::vk {

Address find_scales(Context& context, std::initializer_list<Matrix> operands) {
  const auto count = static_cast<int>(operands.size());
  const Matrix parts = context.room(Slot::Magnitudes, count, magnitude_parts);
  const Matrix scales = context.room(Slot::Scales, 1, count);
  const int groups = std::min(4 * context.abilities.cores, magnitude_parts);
  for (int i = 0; i < count; ++i) {
    const Matrix& x = std::data(operands)[i];
    context.launch(context.kernel("magnitude", pass_threads, {is_ragged(x)}), {groups},
                   MagnitudeJob{parts.slice(i, 1).address, view(x), x.rows, x.columns},
                   i == 0 ? Order::After : Order::Beside);
  }
  context.launch(context.kernel("scales"), {count},
                 ScalesJob{parts.address, scales.address, groups});
  return scales.address;
}

}  // namespace hearth::train::vk
