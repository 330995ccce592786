#pragma once

#include "train/backend/pool.h"
#include "train/tape/parameters.h"

namespace hearth::train {

/// A model's weights on a device, in float32, with their gradient.
class Weights {
 public:
  Weights(Pool& pool, const Parameters& parameters)
      : backend_(pool.backend()),
        all_(parameters.all()),
        exact_(pool.take(all_.rows, all_.columns, Item::Float)),
        gradient_(pool.take(all_.rows, all_.columns, Item::Float)) {
    if (backend_.item_bytes(Item::Activation) != exact_.item_bytes)
      narrow_ = pool.take(all_.rows, all_.columns);
  }

  Matrix exact(Parameter p) const { return exact_.part(p.offset, p.rows, p.columns); }
  Matrix gradient(Parameter p) const { return gradient_.part(p.offset, p.rows, p.columns); }
  /// In the type of activations.
  Matrix working(Parameter p) const {
    return (narrow_ ? narrow_ : exact_).part(p.offset, p.rows, p.columns);
  }
  Updated updated(Parameter p) const { return {exact(p), narrow_ ? working(p) : Matrix()}; }

  void set(std::span<const float> all) {
    upload(backend_, exact_, all);
    if (narrow_) backend_.run(Narrow{exact_, narrow_});
  }

 private:
  Backend& backend_;
  Parameter all_;
  Tensor exact_, gradient_, narrow_;
};

}  // namespace hearth::train
