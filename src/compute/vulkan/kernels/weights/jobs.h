#ifndef HEARTH_VULKAN_WEIGHTS_JOBS_H
#define HEARTH_VULKAN_WEIGHTS_JOBS_H

#include "compute/vulkan/kernels/views.h"

HEARTH_BEGIN_JOBS

/// Weights are unpacked in runs of neighbours. The runs of a unit share what they load.
const int run_size = 16;
const int unit_runs = 4;
const int unit_size = unit_runs * run_size;

/// Where each table starts in Context::grids, in bytes.
const int iq1_table = 0;
const int iq2_xxs_table = iq1_table + 2048 * 8;
const int iq2_xs_table = iq2_xxs_table + 256 * 8;
const int iq2_s_table = iq2_xs_table + 512 * 8;
const int iq3_xxs_table = iq2_s_table + 1024 * 8;
const int iq3_s_table = iq3_xxs_table + 256 * 4;
/// For each byte, a word with the values of its two nibbles in bytes 0 and 2.
const int iq4_table = iq3_s_table + 512 * 4;
const int all_tables_bytes = iq4_table + 256 * 4;

struct EmbedJob {
  RowsView to;
  Address table, ids, grids;
  int row_bytes;
  float scale;
  int accumulate;
};

HEARTH_END_JOBS
#endif
