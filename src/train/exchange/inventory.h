#pragma once

#include <map>
#include <string_view>

#include "base/file.h"
#include "train/exchange/trained_model.h"

namespace hearth::train {

/// A weight of a kind such as "attn_q", with its name and sizes but no values. Those outside the
/// layers have the layer -1.
NamedMatrix describe_weight(const ModelShape& shape, std::string_view kind, int layer = -1);

/// A model's weights on their way into a file, which takes each once. Whatever is missing,
/// misshapen or left over would make the file another model than the one trained, and is refused.
class Inventory {
 public:
  Inventory(const fs::path& target, const TrainedModel& model);

  /// Null if there is none of that name.
  const NamedMatrix* find(std::string_view name) const;
  const NamedMatrix& take(const NamedMatrix& described);
  void check_all_taken() const;
  /// For a model that the format cannot express.
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  [[noreturn]] void refuse_as_edited(std::string_view problem) const;

  std::string target_;
  std::string architecture_;
  std::map<std::string_view, const NamedMatrix*> left_;
};

/// Neither format has a residual scale, so the last matrix of each branch carries it.
std::vector<float> with_residual_scale(const ModelShape& shape, const NamedMatrix& weight);

/// Whether a layer's window hides any key within the context.
bool slides(const ModelShape& shape, int layer);

}  // namespace hearth::train
