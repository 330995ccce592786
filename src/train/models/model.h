#pragma once

#include "train/exchange/trained_model.h"
#include "train/recipes/settings.h"
#include "train/tape/tape.h"

namespace hearth::train {

/// A recipe's model. Its constructor declares the parameters, and forward() says what to compute.
class Model {
 public:
  virtual ~Model() = default;

  /// Ends with tape.loss().
  virtual void forward(Tape& tape) const = 0;

  ModelShape shape;
  Parameters parameters;

 protected:
  /// Reads the part of the shape that every recipe has.
  Model(std::string architecture, const Settings& settings, int vocabulary);
};

std::unique_ptr<Model> make_autoresearch(const Settings& settings, int vocabulary);
std::unique_ptr<Model> make_llama2(const Settings& settings, int vocabulary);

/// That of the settings' recipe. Its depth and context must not be left to "auto".
std::unique_ptr<Model> make_model(const Settings& settings, int vocabulary);

}  // namespace hearth::train
