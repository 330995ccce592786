#pragma once

#include <functional>

#include "train/backend/pool.h"

// Training's conformance suite: every operation, through a back end's own kernels, against float64.

namespace hearth::train {

/// Makes the matrices of a check, alike on every back end, and remembers them for the comparison.
class Bench {
 public:
  explicit Bench(Backend& backend) : pool_(backend) {}

  /// Random, from `low` to `high`, and exact in bfloat16. Outputs are made the same way, so an item
  /// that is not written shows, as does one that should not have been.
  Matrix matrix(int rows, int columns, Item item = Item::Activation, float low = -1,
                float high = 1);
  /// One that is not compared.
  Matrix scratch(int rows, int columns, Item item);
  Matrix given(int rows, int columns, Item item, std::span<const float> values);
  /// Some are negative, and one is far more common than the rest.
  TokenOrder tokens(int count, int vocabulary);

  void run(const Operation& operation) { pool_.backend().run(operation); }
  Backend& backend() const { return pool_.backend(); }
  std::vector<std::vector<double>> results() const;

 private:
  Pool pool_;
  std::vector<Tensor> held_;
  std::vector<Matrix> compared_;
};

struct OperationCheck {
  std::string name;
  std::function<void(Bench&)> run;
};

std::vector<OperationCheck> operation_checks();

using CheckResults = std::vector<std::vector<double>>;
CheckResults results_on(Backend& backend, const OperationCheck& check);
/// Bfloat16 keeps 8 bits, and the CPU's 16-bit products about 11.
double error_limit(const Backend& backend, Precision precision);

}  // namespace hearth::train
