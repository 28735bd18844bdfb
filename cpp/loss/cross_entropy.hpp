// What the sigmoid and softmax losses share. Their totals are the weights of the classes; for one
// sigmoid, of the negatives and the positives.
#pragma once

#include "loss/loss.hpp"

namespace lineal {

struct CrossEntropy : Loss {
  using Loss::Loss;

  // Several sigmoids are several problems.
  bool suits_exact_solvers() const override { return outputs == 1 || is_softmax(); }
  Vector totals(const Dataset& data) const override;
  Constant best_constant(const Vector& totals, bool intercept) const override;
  double favoured_sign(double label) const override {
    return label == double(first_class) ? 1 : -1;
  }
};

}  // namespace lineal
