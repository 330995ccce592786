#include "train/backend/vulkan/context.h"
#include "train/backend/vulkan/kernels/embedding/jobs.h"

namespace hearth::train::vk {

void run(Context& context, const Embed& op) {
  context.walk("embed",
               EmbedJob{op.tokens.address, extent_of(op.out), view(op.table), view(op.out)});
}

void run(Context& context, const EmbedBackward& op) {
  const auto& [tokens, positions, starts] = op.order;
  const int chunks = divide_up(op.d_out.rows, chunk_positions), width = op.d_out.columns;
  const Matrix parts = context.room(Slot::Parts, op.d_table.rows + chunks, width);
  context.walk("token_runs", TokenRunsJob{tokens.address, positions.address, starts.address,
                                          extent_of(parts.slice(0, chunks), 1), view(op.d_out),
                                          view(op.gates), view(parts), op.d_table.rows,
                                          op.gates ? width / op.gates.columns : width});
  context.walk("table_gradient", TableGradientJob{starts.address, extent_of(op.d_table, 1),
                                                  view(parts), view(op.d_table)});
}

}  // namespace hearth::train::vk
