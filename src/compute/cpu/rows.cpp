#include <algorithm>
#include <cmath>

#include "compute/cpu/context.h"

// Operations that treat each row alone and do little with it.

namespace hearth::cpu {

void normalize(const Kernels& kernels, const Norm& norm, const float* x, int width, float* out) {
  if (norm.scale != nullptr) {
    kernels.normalize(
        x, width,
        {host_vector(norm.scale), host_vector(norm.bias), norm.epsilon, norm.subtract_mean}, out);
  } else if (out != x) {
    std::copy_n(x, width, out);
  }
}

Stage plan(Context& context, const Embed& op) {
  context.reserve_for_each_thread<float>(&ThreadScratch::row, op.out.width);
  return [&context, op](Worker& worker) {
    worker.share(op.out.count, [&](int row) {
      float* out = host(op.out, row);
      auto* values = context.of(worker).row.data<float>();
      context.kernels.decode_row(op.table->type, host(*op.table).row(host(op.ids)[row]).data(),
                                 op.out.width, values);
      for (int i = 0; i < op.out.width; ++i)
        out[i] = (op.accumulate ? out[i] : 0) + op.scale * values[i];
    });
  };
}

Stage plan(Context& /*context*/, const Gather& op) {
  return [op](Worker& worker) {
    worker.share(op.count(), [&](int row) {
      const int id = host(op.ids)[row];
      std::copy_n(host(op.in, op.scatters ? row : id), op.out.width,
                  host(op.out, op.scatters ? id : row));
    });
  };
}

Stage plan(Context& context, const Normalize& op) {
  context.reserve_for_each_thread<float>(&ThreadScratch::row, op.out.width);
  return [&context, op](Worker& worker) {
    const float gain = op.gain != nullptr ? *host_vector(op.gain) : 1;
    worker.share(op.out.count, [&](int row) {
      float* out = host(op.out, row);
      auto* normed = context.of(worker).row.data<float>();
      normalize(context.kernels, op.norm, host(op.in, row), op.in.width, normed);
      for (int i = 0; i < op.out.width; ++i)
        out[i] = gain * ((op.accumulate ? out[i] : 0) + normed[i]);
    });
  };
}

Stage plan(Context& /*context*/, const Blend& op) {
  return [op](Worker& worker) {
    const float kept = host_vector(op.factors)[0];
    const int parts = op.gates ? op.gates.width : 1;
    const int size = op.out.width / parts;
    worker.share(op.out.count, [&](int row) {
      const float* in = host(op.in, row);
      float* out = host(op.out, row);
      for (int part = 0; part < parts; ++part) {
        float added = host_vector(op.factors)[1];
        if (op.gates) added /= 1 + std::exp(-host(op.gates, row)[part]);
        for (int i = part * size; i < (part + 1) * size; ++i)
          out[i] = kept * out[i] + added * in[i];
      }
    });
  };
}

Stage plan(Context& /*context*/, const RopeAngles& op) {
  return [op](Worker& worker) {
    const int pairs = op.out.width / 2;
    const float* frequencies = host_vector(op.frequencies);
    const float* divisors = host_vector(op.divisors);
    worker.share(op.out.count, [&](int row) {
      const double position = host(op.positions)[row];
      float* out = host(op.out, row);
      for (int i = 0; i < pairs; ++i) {
        const double angle = position * frequencies[i] / (divisors != nullptr ? divisors[i] : 1);
        out[i] = static_cast<float>(std::cos(angle)) * op.magnitude;
        out[pairs + i] = static_cast<float>(std::sin(angle)) * op.magnitude;
      }
    });
  };
}

}  // namespace hearth::cpu
