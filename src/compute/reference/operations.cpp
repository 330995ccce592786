#include "compute/reference/operations.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "compute/host.h"
#include "compute/random.h"
#include "formats/codec.h"

namespace hearth::reference {
namespace {

using Vector = std::vector<double>;

Vector read(const float* values, int count) {
  return {values, values + count};
}

Vector read(const Rows& rows, int row) {
  return read(host(rows, row), rows.width);
}

void write(const Vector& values, float* out, bool accumulate = false) {
  for (size_t i = 0; i < values.size(); ++i) {
    out[i] = static_cast<float>(accumulate ? out[i] + values[i] : values[i]);
  }
}

double sum(const Vector& x) {
  return std::accumulate(x.begin(), x.end(), 0.0);
}

double dot(const Vector& x, const Vector& y) {
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

Vector weight_row(const Weight& weight, int64_t row, int64_t matrix = 0) {
  std::vector<float> values(weight.shape.columns);
  decode(weight.type, host(weight).row(row, matrix), values);
  return {values.begin(), values.end()};
}

Vector multiply(const Weight& weight, const Vector& x, int64_t matrix = 0) {
  Vector y(weight.shape.rows);
  for (size_t row = 0; row < y.size(); ++row) {
    y[row] = dot(weight_row(weight, static_cast<int64_t>(row), matrix), x);
  }
  return y;
}

Vector with_bias(Vector x, const Weight* bias) {
  for (size_t i = 0; bias != nullptr && i < x.size(); ++i) x[i] += host_vector(bias)[i];
  return x;
}

Vector normalize(Vector x, const Norm& norm) {
  if (norm.scale == nullptr) return x;
  const auto count = static_cast<double>(x.size());
  const double mean = norm.subtract_mean ? sum(x) / count : 0;
  for (double& value : x) value -= mean;
  const double root_mean_square = std::sqrt(dot(x, x) / count + norm.epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] *= host_vector(norm.scale)[i] / root_mean_square;
  return with_bias(std::move(x), norm.bias);
}

Vector activate(Vector values, Activation activation) {
  for (double& x : values) {
    if (activation == Activation::Silu) x /= 1 + std::exp(-x);
    if (activation == Activation::GeluTanh) {
      x *= 0.5 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    }
  }
  return values;
}

Vector times(Vector x, const Vector& y) {
  for (size_t i = 0; i < x.size(); ++i) x[i] *= y[i];
  return x;
}

Vector softmax(Vector x) {
  const double largest = *std::ranges::max_element(x);
  for (double& value : x) value = std::exp(value - largest);
  const double total = sum(x);
  for (double& value : x) value /= total;
  return x;
}

// Indices from the largest value to the smallest. Equals keep their order.
std::vector<int32_t> ranking(const Vector& values) {
  std::vector<int32_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) { return values[a] > values[b]; });
  return order;
}

Vector rotate(Vector head, const StoreKv& op, int row) {
  const int pairs = op.angles.width / 2;
  for (int i = 0; i < pairs; ++i) {
    const double cosine = host(op.angles, row)[i];
    const double sine = host(op.angles, row)[pairs + i];
    const int first = op.pairs == RopePairs::Adjacent ? 2 * i : i;
    const int second = op.pairs == RopePairs::Adjacent ? first + 1 : first + pairs;
    const double a = head[first];
    const double b = head[second];
    head[first] = a * cosine - b * sine;
    head[second] = a * sine + b * cosine;
  }
  return head;
}

struct CachedHead {
  float* key;
  float* value;
};

CachedHead cached(const KvCache& cache, const Paging& paging, const Place& place, int index,
                  int head) {
  const size_t page = host(paging.page_tables)[place.page_table + index / page_tokens];
  const size_t width = static_cast<size_t>(cache.shape.heads) * cache.shape.head_size;
  float* token =
      host(Array<float>{cache.pages}) + (page * page_tokens + index % page_tokens) * 2 * width;
  float* key = token + static_cast<size_t>(head) * cache.shape.head_size;
  return {key, key + width};
}

Vector attend_head(const Attend& op, int row, int head) {
  const int size = op.cache.shape.head_size;
  const int kv_head = head / (op.q.width / size / op.cache.shape.heads);
  const Place place = host(op.paging.places)[row];
  const Vector query = read(op.q.columns(head * size, size), row);

  Vector scores;
  std::vector<const float*> values;
  for (int index = 0; index < place.length; ++index) {
    if (op.causal && index > place.index) continue;
    if (op.window > 0 && std::abs(place.index - index) >= op.window) continue;
    const CachedHead entry = cached(op.cache, op.paging, place, index, kv_head);
    scores.push_back(op.scale * dot(query, read(entry.key, size)));
    values.push_back(entry.value);
  }
  if (op.sinks != nullptr) scores.push_back(host_vector(op.sinks)[head]);

  const Vector weights = softmax(scores);
  Vector result(size);
  for (size_t j = 0; j < values.size(); ++j) {
    for (int i = 0; i < size; ++i) result[i] += weights[j] * values[j][i];
  }
  return result;
}

Vector penalize(Vector logits, const SampleSettings& settings, const int32_t* recent) {
  std::map<int32_t, int> counts;
  for (int i = 0; i < settings.recent_count; ++i) ++counts[recent[i]];
  for (const auto& [token, count] : counts) {
    double& logit = logits[token];
    logit = logit > 0 ? logit / settings.repeat_penalty : logit * settings.repeat_penalty;
    logit -= settings.presence_penalty + count * static_cast<double>(settings.frequency_penalty);
  }
  return logits;
}

int32_t pick(const Vector& logits, const SampleSettings& settings) {
  std::vector<int32_t> order = ranking(logits);
  if (settings.temperature == 0) return order[0];
  if (settings.top_k > 0) order.resize(std::min<size_t>(order.size(), settings.top_k));

  Vector scaled;
  for (const int32_t token : order) scaled.push_back(logits[token] / settings.temperature);
  const Vector chances = softmax(scaled);

  Vector scores;
  double covered = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    const bool past_top_p = settings.top_p < 1 && covered >= settings.top_p;
    if (i > 0 && (past_top_p || chances[i] < settings.min_p * chances[0])) break;
    covered += chances[i];
    const double u = draw(settings.seed, settings.position, order[i]);
    scores.push_back(scaled[i] - std::log(-std::log(u)));
  }
  return order[ranking(scores)[0]];
}

}  // namespace

size_t page_floats(KvShape shape) {
  return size_t{page_tokens} * 2 * shape.heads * shape.head_size;
}

void execute(const Embed& op) {
  for (int row = 0; row < op.out.count; ++row) {
    write(weight_row(*op.table, host(op.ids)[row]), host(op.out, row), op.accumulate);
  }
}

void execute(const Gather& op) {
  for (int row = 0; row < op.out.count; ++row)
    write(read(op.in, host(op.ids)[row]), host(op.out, row));
}

void execute(const Project& op) {
  for (int row = 0; row < op.in.count; ++row) {
    const Vector x = normalize(read(op.in, row), op.norm);
    for (const Project::Output& output : op.outputs) {
      Vector y = with_bias(multiply(*output.weight, x), output.bias);
      y = output.gate != nullptr ? times(activate(multiply(*output.gate, x), output.activation), y)
                                 : activate(y, output.activation);
      write(y, host(output.out, row), output.accumulate);
    }
  }
}

void execute(const RopeAngles& op) {
  const int pairs = op.out.width / 2;
  for (int row = 0; row < op.out.count; ++row) {
    for (int i = 0; i < pairs; ++i) {
      double angle = static_cast<double>(host(op.positions)[row]) * host_vector(op.frequencies)[i];
      if (op.divisors != nullptr) angle /= host_vector(op.divisors)[i];
      host(op.out, row)[i] = static_cast<float>(op.magnitude * std::cos(angle));
      host(op.out, row)[pairs + i] = static_cast<float>(op.magnitude * std::sin(angle));
    }
  }
}

void execute(const StoreKv& op) {
  const int size = op.cache.shape.head_size;
  for (int row = 0; row < op.q.count; ++row) {
    for (int first = 0; first < op.q.width; first += size) {
      const Rows head = op.q.columns(first, size);
      write(rotate(normalize(read(head, row), op.q_norm), op, row), host(head, row));
    }
    const Place place = host(op.paging.places)[row];
    for (int head = 0; head < op.cache.shape.heads; ++head) {
      const CachedHead entry = cached(op.cache, op.paging, place, place.index, head);
      const Vector key = read(op.k.columns(head * size, size), row);
      write(rotate(normalize(key, op.k_norm), op, row), entry.key);
      write(read(op.v.columns(head * size, size), row), entry.value);
    }
  }
}

void execute(const Attend& op) {
  const int size = op.cache.shape.head_size;
  for (int row = 0; row < op.q.count; ++row) {
    for (int head = 0; head < op.q.width / size; ++head) {
      write(attend_head(op, row, head), host(op.out.columns(head * size, size), row));
    }
  }
}

void execute(const Route& op) {
  const int used = op.routing.used;
  for (int row = 0; row < op.in.count; ++row) {
    const Vector chances = softmax(multiply(*op.router, normalize(read(op.in, row), op.norm)));
    const std::vector<int32_t> order = ranking(chances);
    double kept = 0;
    for (int rank = 0; rank < used; ++rank) kept += chances[order[rank]];
    for (int rank = 0; rank < used; ++rank) {
      host(op.routing.experts)[row * used + rank] = order[rank];
      host(op.routing.weights)[row * used + rank] =
          static_cast<float>(chances[order[rank]] / (op.renormalize ? kept : 1));
    }
  }
}

void execute(const Experts& op) {
  for (int row = 0; row < op.out.count; ++row) {
    const int32_t expert = host(op.routing.experts)[row];
    const int32_t matrix = op.table ? host(op.table)[expert] : expert;
    if (matrix < 0) continue;
    const Vector x = normalize(read(op.in, row / op.routing.used), op.norm);
    const Vector hidden =
        times(activate(multiply(*op.gate, x, matrix), op.activation), multiply(*op.up, x, matrix));
    write(multiply(*op.down, hidden, matrix), host(op.out, row));
  }
}

void execute(const Combine& op) {
  for (int row = 0; row < op.out.count; ++row) {
    Vector total(op.out.width);
    for (int i = row * op.routing.used; i < (row + 1) * op.routing.used; ++i) {
      const double weight = host(op.routing.weights)[i];
      for (int j = 0; j < op.out.width; ++j) total[j] += weight * host(op.experts, i)[j];
    }
    write(total, host(op.out, row), true);
  }
}

void execute(const Sample& op) {
  for (int row = 0; row < op.logits.count; ++row) {
    const Vector logits = read(op.logits, row);
    const SampleSettings& settings = host(op.settings)[row];
    const int32_t* recent = host(op.recent + static_cast<size_t>(row) * Sample::max_recent);
    host(op.out)[row] = std::isfinite(sum(logits))
                            ? pick(penalize(logits, settings, recent), settings)
                            : Sample::no_token;
  }
}

}  // namespace hearth::reference
