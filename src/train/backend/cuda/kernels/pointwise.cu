#include "train/backend/cuda/kernels/octets.cuh"

// Functions of each item, with an octet a thread, and sums down columns. Memory bounds them.

namespace hearth::train::gpu {
namespace {

template <class T>
__global__ void narrow_kernel(Narrow op) {
  await_inputs();
  const Place place(op.out);
  if (place.exists) store(place.in<T>(op.out), load(place.in<float>(op.x)));
}

template <class T>
__global__ void add_kernel(Add op) {
  await_inputs();
  const Place place(op.out);
  if (place.exists) store(place.in<T>(op.out), load(place.in<T>(op.a)) + load(place.in<T>(op.b)));
}

/// A function's value and slope. Written so that NaN is kept.
HEARTH_DEVICE float2 evaluate(Function function, float x) {
  const float positive = x < 0 ? 0 : x;
  if (function == Function::Identity) return {x, 1};
  if (function == Function::Relu) return {positive, x > 0 ? 1.0F : 0.0F};
  if (function == Function::ReluSquared) return {positive * positive, 2 * positive};
  // GELU is x sigmoid(a x + b x^3), since 1 + tanh(y) = 2 sigmoid(2 y).
  const float a = function == Function::Gelu ? 1.59576912F : 1;
  const float b = function == Function::Gelu ? 1.59576912F * 0.044715F : 0;
  const float s = __fdividef(1, 1 + __expf(-x * (a + b * x * x)));
  if (function == Function::Sigmoid) return {s, s * (1 - s)};
  return {x * s, s + x * s * (1 - s) * (a + 3 * b * x * x)};
}

template <class T>
__global__ void activate_kernel(Activate op) {
  await_inputs();
  const Place place(op.x);
  if (!place.exists) return;
  const Octet partner = load(place.in<T>(op.partner), bool(op.partner));
  const Octet y =
      each([&](float x) { return evaluate(op.function, x).x; }, load(place.in<T>(op.x)));
  store(place.in<T>(op.out), op.partner ? y * partner : y);
}

template <class T>
__global__ void activate_backward_kernel(ActivateBackward op) {
  await_inputs();
  const Place place(op.x);
  if (!place.exists) return;
  const Octet x = load(place.in<T>(op.x));
  const Octet d_out = load(place.in<T>(op.d_out));
  const Octet partner = load(place.in<T>(op.partner), bool(op.partner));
  const Octet d_x = d_out * each([&](float item) { return evaluate(op.function, item).y; }, x);
  store(place.in<T>(op.d_x), op.partner ? d_x * partner : d_x);
  if (op.partner) {
    store(place.in<T>(op.d_partner),
          d_out * each([&](float item) { return evaluate(op.function, item).x; }, x));
  }
}

template <class T>
__global__ void relu_squared_backward_kernel(Product op) {
  await_inputs();
  const Place place(op.out);
  if (!place.exists) return;
  store(place.in<T>(op.out), each([](float d, float saved) { return d * 2 * sqrtf(saved); },
                                  load(place.in<T>(op.out)), load(place.in<T>(op.saved))));
}

/// A block a column. The parts are few, and in the second-level cache.
template <class Total>
__global__ void column_sums_kernel(Narrow op) {
  await_inputs();
  Total sum = 0;
  for (int row = threadIdx.x; row < op.x.rows; row += blockDim.x)
    sum += row_of<float>(op.x, row)[blockIdx.x];
  sum = cuda::reduce_block(sum, Sum());
  if (threadIdx.x == 0) row_of<Total>(op.out)[blockIdx.x] += sum;
}

}  // namespace

void run(Context& context, const Narrow& op) {
  launch(context, HEARTH_FOR_TYPE(op.out, narrow_kernel), thread_an_octet(op.out), op);
}

void run(Context& context, const Add& op) {
  launch(context, HEARTH_FOR_TYPE(op.out, add_kernel), thread_an_octet(op.out), op);
}

void run(Context& context, const Activate& op) {
  launch(context, HEARTH_FOR_TYPE(op.x, activate_kernel), thread_an_octet(op.x), op);
}

void run(Context& context, const ActivateBackward& op) {
  launch(context, HEARTH_FOR_TYPE(op.x, activate_backward_kernel), thread_an_octet(op.x), op);
}

void finish_apart(Context& context, const Product& op) {
  if (op.finish == Finish::ReluSquared)
    return run(context, Activate{.function = Function::ReluSquared, .x = op.out, .out = op.out});
  launch(context, HEARTH_FOR_TYPE(op.out, relu_squared_backward_kernel), thread_an_octet(op.out),
         op);
}

void add_column_sums(Context& context, const Matrix& parts, const Matrix& out) {
  launch(context, out.item == Item::Double ? column_sums_kernel<double> : column_sums_kernel<float>,
         {dim3(parts.columns), parts.columns == 1 ? 1024 : block_threads}, {parts, out});
}

}  // namespace hearth::train::gpu

const void* hearth::cuda::some_kernel() {
  return reinterpret_cast<const void*>(train::gpu::add_kernel<float>);
}
