#ifndef HEARTH_VULKAN_PROMPT_TILE_FACTORS_GLSL
#define HEARTH_VULKAN_PROMPT_TILE_FACTORS_GLSL

// Brings a step of a tile's factors from memory to registers, and from there to the stage. The
// threads take the rows in passes, with neighbours along a row.

#include "compute/vulkan/kernels/products/prompt/tile.glsl"
#include "compute/vulkan/kernels/weights/weights.glsl"

const int run_chunks = run_size / chunk_items;
const int step_runs = step_chunks / run_chunks;
const int copied_rows = threads / step_chunks;  // in a pass
const int unpacked_rows = threads / step_runs;
const int operand_passes = (tile_rows + copied_rows - 1) / copied_rows;
const int panel_passes = (tile_columns + copied_rows - 1) / copied_rows;
const int run_passes = (tile_columns + unpacked_rows - 1) / unpacked_rows;

// The shader defines these, and chunk_items.
uvec4 chunk_of(vec4 weights[4], int chunk);
/// Which of the tile's columns a line of the staged weights holds.
int column_of(int line);

uint picked_chunks[operand_passes];
Address weight_rows[run_passes];

uvec4 operand_ahead[operand_passes];
uvec4 panel_ahead[panel_passes];
PackedRun runs_ahead[run_passes];
uvec4 runs_unpacked[run_passes * run_chunks];

int copied_row(int pass) {
  return pass * copied_rows + int(uint(thread_index()) / step_chunks);
}

int unpacked_row(int pass) {
  return pass * unpacked_rows + int(uint(thread_index()) / step_runs);
}

uint own_chunk() {
  return uint(thread_index()) % step_chunks;
}

uint own_run() {
  return uint(thread_index()) % step_runs;
}

bool is_gate_row(int row) {
  return gated && row >= output_columns;
}

/// It is constant wherever the passes cover the rows exactly.
bool is_within(int row, int rows, int rows_in_pass) {
  return rows % rows_in_pass == 0 || row < rows;
}

/// Weights past the last row, or past the width, repeat the last. The sums of the first are not
/// written, and the others meet zeros.
void locate_factors() {
  [[unroll]] for (int i = 0; picked && i < operand_passes; ++i) {
    const int row = operand_row(output_rows[min(copied_row(i), tile_rows - 1)]);
    picked_chunks[i] = row * step_chunks + own_chunk();
  }
  const int columns = job.result.to.width;
  [[unroll]] for (int i = 0; i < run_passes; ++i) {
    const int row = column_of(unpacked_row(i));
    const int column = min(first_column + row % output_columns, columns - 1);
    weight_rows[i] =
        advance(is_gate_row(row) ? job.gate : job.weight, tile.matrix * columns + column,
                is_gate_row(row) ? job.gate_row_bytes : job.row_bytes);
  }
}

/// The thread's first chunk of those from a row of SteppedRows on.
Address own_chunks(Address start, int line) {
  return advance(start, line, step_chunks * chunk_bytes) + uint(thread_index() * chunk_bytes);
}

void fetch_operand(int step) {
  const int line = step * job.operand.rows;
  ConstantWords4 all = ConstantWords4(advance(job.operand.chunks, line, step_chunks * chunk_bytes));
  ConstantWords4 own = ConstantWords4(own_chunks(job.operand.chunks, line + tile.first));
  [[unroll]] for (int i = 0; i < operand_passes; ++i) {
    if (is_within(copied_row(i), tile_rows, copied_rows))
      operand_ahead[i] = picked ? all.at[picked_chunks[i]] : own.at[i * threads];
  }
}

void fetch_panel(int step) {
  const int line = step * job.result.to.width + first_column;
  const Address weight = own_chunks(job.weight, line);
  const Address gate = own_chunks(job.gate, line) - output_columns * step_chunks * chunk_bytes;
  [[unroll]] for (int i = 0; i < panel_passes; ++i) {
    // The first form is a constant.
    const int row = output_columns % copied_rows == 0 ? i * copied_rows : copied_row(i);
    if (is_within(copied_row(i), tile_columns, copied_rows))
      panel_ahead[i] = ConstantWords4(is_gate_row(row) ? gate : weight).at[i * threads];
  }
}

void fetch_runs(int step) {
  const int run = min(step * step_runs + int(own_run()), (job.width - 1) / run_size);
  [[unroll]] for (int i = 0; i < run_passes; ++i) {
    if (gate_type != type && is_gate_row(column_of(unpacked_row(i)))) {
      runs_ahead[i] = fetch_run(gate_type, weight_rows[i], run, job.width);
    } else {
      runs_ahead[i] = fetch_run(type, weight_rows[i], run, job.width);
    }
  }
}

/// Only starts the loads.
void fetch_factors(int step) {
  if (type == panel_type) {
    fetch_panel(step);
  } else {
    fetch_runs(step);
  }
  fetch_operand(step);
}

void unpack_factors() {
  [[unroll]] for (int i = 0; type != panel_type && i < run_passes; ++i) {
    vec4 weights[4];
    if (gate_type != type && is_gate_row(column_of(unpacked_row(i)))) {
      run_weights(gate_type, runs_ahead[i], job.grids, weights);
    } else {
      run_weights(type, runs_ahead[i], job.grids, weights);
    }
    [[unroll]] for (int j = 0; j < run_chunks; ++j)
      runs_unpacked[i * run_chunks + j] = chunk_of(weights, j);
  }
}

void stage_factors() {
  [[unroll]] for (int i = 0; i < operand_passes; ++i) {
    if (is_within(copied_row(i), tile_rows, copied_rows))
      stage[copied_row(i) * line_stride + own_chunk()] = operand_ahead[i];
  }
  [[unroll]] for (int i = 0; type == panel_type && i < panel_passes; ++i) {
    if (is_within(copied_row(i), tile_columns, copied_rows))
      stage[weights_start + copied_row(i) * line_stride + own_chunk()] = panel_ahead[i];
  }
  [[unroll]] for (int i = 0; type != panel_type && i < run_passes; ++i) {
    if (!is_within(unpacked_row(i), tile_columns, unpacked_rows)) break;
    const uint first = weights_start + unpacked_row(i) * line_stride + own_run() * run_chunks;
    [[unroll]] for (int j = 0; j < run_chunks; ++j)
      stage[first + j] = runs_unpacked[i * run_chunks + j];
  }
}

#endif
