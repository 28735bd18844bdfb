// Losses as functions of the raw scores. Each lives in a file of its own.
#pragma once

#include <memory>

#include "reduce/pass.hpp"

namespace lineal {

class Loss {
 public:
  explicit Loss(Index outputs, Index first_class = 0)
      : outputs(outputs), first_class(first_class) {}
  virtual ~Loss() = default;

  const Index outputs;
  const Index first_class;  // of a classifier: output k stands for the class first_class + k

  // Replaces the scores with the weighted loss's derivatives, fills the diagonal of its second
  // derivatives if the tile asks, and adds the weighted loss to the tile's totals. This version is
  // enough for gradient descent on one target or label: it is not vectorised, and has no curvature.
  virtual void derive(const Tile& tile) const {
    for (Index k = 0; k < outputs; ++k) {
      for (Index i = 0; i < tile.rows.count; ++i) {
        const Term term = derive_score(tile.scores[k][i], &tile.targets[0][i], k);
        tile.totals[k] += tile.weights[i] * term.loss;
        tile.scores[k][i] = tile.weights[i] * term.slope;
      }
    }
  }

  // The same for output k of one row of weight 1, where the outputs are independent.
  struct Term {
    double slope, loss;
  };
  virtual Term derive_score(double score, const double* targets, Index k) const = 0;

  // The same for all of a row's scores, which are contiguous; returns the loss.
  virtual double derive_row(double* scores, const double* targets) const {
    double total = 0;
    for (Index k = 0; k < outputs; ++k) {
      const Term term = derive_score(scores[k], targets, k);
      scores[k] = term.slope;
      total += term.loss;
    }
    return total;
  }

  // An upper bound on the second derivative in any direction, where no first derivative is larger
  // than `slope`.
  virtual double curvature_near(double slope) const = 0;
  double curvature_bound() const { return curvature_near(kInfinity); }

  // Whether the second derivatives are diag(p) - p p', which couples the outputs. If not, they
  // are diagonal.
  virtual bool is_softmax() const { return false; }
  virtual bool is_quadratic() const { return false; }
  virtual bool reads_classes() const { return !is_quadratic(); }  // its target is a class's number

  // The rest is for the exact solvers of solver/glm.hpp. They need a smooth convex loss whose
  // infimum for each row is 0, such as half a deviance, and whose third derivative is no larger
  // than its second (Bach, 2010).
  virtual bool suits_exact_solvers() const { return false; }

  // Sums over the rows that add across parts of the data, and give the best constant scores.
  virtual Vector totals(const Dataset&) const { return {}; }

  struct Constant {
    Vector scores;  // zero without an intercept
    double loss = 0, weight = 0;
    double curvature = 0;  // for each unit of weight: a bound, or if there is none, at these scores
    bool is_perfect = false;  // as when there is one class only
  };
  virtual Constant best_constant(const Vector& /*totals*/, bool /*intercept*/) const { return {}; }

  // Of one output: the direction in which a row's loss falls for ever, or 0 if there is none.
  virtual double favoured_sign(double /*target*/) const { return 0; }
};

// Half the squared error, one output for each target.
std::shared_ptr<Loss> squared_loss(Index targets);

// Cross-entropy of independent sigmoids, each of which tells its class from the rest.
std::shared_ptr<Loss> sigmoid_loss(Index outputs, Index first_class);

// max(0, 1 - margin), with outputs as for the sigmoid. It has no curvature.
std::shared_ptr<Loss> hinge_loss(Index outputs, Index first_class);

std::shared_ptr<Loss> softmax_loss(Index classes);

std::shared_ptr<Loss> poisson_loss();

// Of a loss with an output for each class: the rows of class k count factors[k] times in output k,
// and once in the others.
std::shared_ptr<Loss> weighted_positives(std::shared_ptr<Loss> plain, Vector factors);

}  // namespace lineal
