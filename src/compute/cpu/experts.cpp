#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "compute/cpu/products.h"

namespace hearth::cpu {
namespace {

/// Overwrites the logits of the experts that it picks.
void route_row(const Kernels& kernels, const Route& op, float* logits, int row) {
  const auto count = static_cast<int>(op.router->shape.rows);
  const int used = op.routing.used;
  int32_t* experts = host(op.routing.experts) + static_cast<size_t>(row) * used;
  float* weights = host(op.routing.weights) + static_cast<size_t>(row) * used;

  // If the logits are not finite the weights become NaN, and the experts are still distinct.
  const float largest = kernels.largest_finite(logits, count);
  if (std::isnan(largest)) std::fill_n(logits, count, 0.0F);
  float total = op.renormalize ? 0 : kernels.sum_of_exp(logits, count, largest, 1);
  for (int rank = 0; rank < used; ++rank) {
    float* best = std::max_element(logits, logits + count);
    experts[rank] = static_cast<int32_t>(best - logits);
    weights[rank] = std::exp(*best - largest);
    if (op.renormalize) total += weights[rank];
    *best = -INFINITY;
  }
  for (int rank = 0; rank < used; ++rank) weights[rank] /= total;
}

/// The picks of a step, sorted by matrix, so that each expert is one product. A group starts a
/// token tile, and a slot that is left over holds -1.
class ExpertStage {
 public:
  ExpertStage(Context& context, const Experts& op)
      : context_(context),
        op_(op),
        hidden_width_(static_cast<int>(op.up->shape.rows)),
        starts_(op.up->shape.matrices),
        picks_(op.out.count +
               (token_tile - 1) * std::min<int64_t>(op.out.count, op.up->shape.matrices)),
        input_(context, slots(), op.in.width),
        hidden_(context, slots(), hidden_width_) {
    for (const bool by_dots : {true, op.in.count <= max_decoding_rows}) {
      const auto form = [&](const Weight* weight) {
        return form_for(context.kernels, context.precision, weight->type, by_dots);
      };
      input_.add(form(op.gate));
      input_.add(form(op.up));
      hidden_.add(form(op.down));
    }
    widen_.reserve(std::min<int64_t>(op.out.count, op.up->shape.matrices));
    narrow_.reserve(widen_.capacity());
    context.operand.reserve(std::max(input_.bytes(), hidden_.bytes()));
    context.intermediate.reserve<float>(picks_.size() * hidden_width_);
    reserve_for_products(context, op.out.count);
  }

  void run(Worker& worker) {
    worker.share(1, [&](int) { group(worker.threads()); });

    const Operand input = input_.place_in(context_.operand);
    prepare(worker, input, op_.norm,
            [&](int slot) { return host(op_.in, picks_[slot] / op_.routing.used); });
    multiply(context_, worker, input, widen_, widen_division_);

    const Operand hidden = hidden_.place_in(context_.operand);
    prepare(worker, hidden, {}, [&](int slot) { return hidden_row(slot); });
    multiply(context_, worker, hidden, narrow_, narrow_division_);
  }

 private:
  int slots() const { return static_cast<int>(picks_.size()); }

  float* hidden_row(int64_t slot) const {
    return context_.intermediate.data<float>() + slot * hidden_width_;
  }

  int matrix_of(int pick) const {
    const int32_t expert = host(op_.routing.experts)[pick];
    return op_.table ? host(op_.table)[expert] : expert;
  }

  void group(int threads) {
    std::ranges::fill(starts_, 0);
    for (int pick = 0; pick < op_.out.count; ++pick) {
      if (const int matrix = matrix_of(pick); matrix >= 0) ++starts_[matrix];
    }
    widen_.clear();
    narrow_.clear();
    used_slots_ = 0;
    for (int matrix = 0; matrix < op_.up->shape.matrices; ++matrix) {
      const int rows = std::exchange(starts_[matrix], used_slots_);
      if (rows > 0) add_products(matrix, rows);
      used_slots_ += round_up(rows, token_tile);
    }
    std::fill_n(picks_.begin(), used_slots_, -1);
    for (int pick = 0; pick < op_.out.count; ++pick) {
      if (const int matrix = matrix_of(pick); matrix >= 0) picks_[starts_[matrix]++] = pick;
    }
    widen_division_ = divide(widen_, threads);
    narrow_division_ = divide(narrow_, threads);
  }

  void add_products(int matrix, int rows) {
    const bool by_dots = std::min(rows, op_.in.count) <= max_decoding_rows;
    widen_.push_back({.weight = &host(*op_.up),
                      .gate = &host(*op_.gate),
                      .matrix = matrix,
                      .activation = op_.activation,
                      .first_row = used_slots_,
                      .rows = rows,
                      .by_dots = by_dots,
                      .precision = context_.precision,
                      .out = hidden_row(used_slots_),
                      .out_stride = hidden_width_});
    narrow_.push_back({.weight = &host(*op_.down),
                       .matrix = matrix,
                       .first_row = used_slots_,
                       .rows = rows,
                       .by_dots = by_dots,
                       .precision = context_.precision,
                       .out = host(op_.out.data),
                       .out_stride = op_.out.stride,
                       .out_rows = &picks_[used_slots_]});
  }

  template <class Source>
  void prepare(Worker& worker, const Operand& operand, const Norm& norm, Source source) {
    worker.share(used_slots_ / token_tile, [&](int tile) {
      const int first = tile * token_tile;
      const auto rows =
          std::count_if(&picks_[first], &picks_[first] + token_tile, [](int p) { return p >= 0; });
      for (int i = 0; i < rows; ++i)
        prepare_row(context_, worker, source(first + i), norm, operand, first + i);
      clear_rest_of_tile(operand, first + static_cast<int>(rows));
    });
  }

  Context& context_;
  Experts op_;
  int hidden_width_;
  std::vector<int> starts_;
  std::vector<int32_t> picks_;  // for each slot: row * used + rank
  OperandLayout input_;
  OperandLayout hidden_;
  int used_slots_ = 0;
  std::vector<Multiplication> widen_;
  std::vector<Multiplication> narrow_;
  Division widen_division_;
  Division narrow_division_;
};

}  // namespace

Stage plan(Context& context, const Route& op) {
  const auto experts = static_cast<int>(op.router->shape.rows);
  const auto buffer = std::make_shared<HostBuffer>(sizeof(float) * op.in.count * experts);
  const Rows logits{{buffer.get()}, op.in.count, experts};
  const Stage project =
      plan_projection(context, {op.in, op.norm, {{op.router, logits}}}, Precision::Full);
  return [&context, op, buffer, logits, project](Worker& worker) {
    project(worker);
    worker.share(logits.count,
                 [&](int row) { route_row(context.kernels, op, host(logits, row), row); });
  };
}

Stage plan(Context& context, const Experts& op) {
  return
      [stage = std::make_shared<ExpertStage>(context, op)](Worker& worker) { stage->run(worker); };
}

}  // namespace hearth::cpu
