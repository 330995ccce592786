#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/pointwise/jobs.h"

namespace hearth::train::vk {

static_assert(Function{function_relu} == Function::Relu &&
              Function{function_relu_squared} == Function::ReluSquared &&
              Function{function_gelu} == Function::Gelu &&
              Function{function_silu} == Function::Silu &&
              Function{function_sigmoid} == Function::Sigmoid);

void run(Context& context, const Clear& op) {
  context.fill(op.out.address, op.out.size() * op.out.item_bytes, 0);
}

void run(Context& context, const Narrow& op) {
  context.walk("narrow", NarrowJob{extent_of(op.out), view(op.x), view(op.out)});
}

void run(Context& context, const Add& op) {
  context.walk("add", AddJob{extent_of(op.out), view(op.a), view(op.b), view(op.out)});
}

void run(Context& context, const Activate& op) {
  context.walk("activate", ActivateJob{extent_of(op.x), view(op.x), view(op.partner), view(op.out),
                                       View(), View(), static_cast<int>(op.function)});
}

void run(Context& context, const ActivateBackward& op) {
  context.walk("activate",
               ActivateJob{extent_of(op.x), view(op.x), view(op.partner), view(op.d_x),
                           view(op.d_out), view(op.d_partner), static_cast<int>(op.function)});
}

}  // namespace hearth::train::vk
