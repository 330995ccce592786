#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/heads/jobs.h"

namespace hearth::train::vk {
namespace {

/// Goes back if it is given the gradients.
void pass_over_heads(Context& context, const PrepareHeads& op, const Matrix& d_qkv,
                     const Matrix& d_gates) {
  const Heads& heads = op.heads;
  const int rows = op.qkv.rows, turned = heads.queries + heads.keys;
  const bool turns = op.cosines || op.inverse_rms;
  if (turns) {
    context.launch(context.kernel("turn_heads", pass_threads, {heads.size}),
                   four_lanes_a_head(rows, turned),
                   TurnHeadsJob{view(op.qkv), view(d_qkv), view(op.cosines), view(op.sines),
                                view(op.inverse_rms), rows, turned, heads.context,
                                op.pairing == Pairing::Halves, op.epsilon});
  }
  if (!op.table) return;
  const Matrix values = (d_qkv ? d_qkv : op.qkv).strip(heads.value_column(0), op.table.columns);
  context.launch(context.kernel("gate_values"), four_lanes_a_head(rows, heads.keys),
                 GateValuesJob{op.tokens.address, view(values), view(op.table), view(op.gate_input),
                               view(op.gate_weights), view(op.gates), view(d_gates), rows,
                               heads.keys, heads.size, op.gate_weights.columns},
                 turns ? Order::Beside : Order::After);
}

}  // namespace

void run(Context& context, const PrepareHeads& op) {
  pass_over_heads(context, op, {}, {});
}

void go_back_through_heads(Context& context, const AttendBackward& op) {
  pass_over_heads(context, op.prepare, op.d_qkv, op.d_gates);
}

void run(Context& context, const GateBackward& op) {
  context.walk("gate_input",
               GateInputJob{extent_of(op.d_input.strip(0, op.weights.columns), 1), view(op.weights),
                            view(op.d_gates), view(op.d_input), op.weights.rows});
  add_weighted_rows(context, op.d_gates, op.input, {}, op.d_weights);
}

}  // namespace hearth::train::vk
