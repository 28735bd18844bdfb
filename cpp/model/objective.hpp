// The seam between solvers and data: a loss summed over rows, known only through passes.
#pragma once

#include <atomic>

#include "data/moments.hpp"
#include "model/loss.hpp"

namespace lineal {

// Which cross-products make up the Hessian.
enum class Coupling {
  kEachOutput,  // one matrix for each output, weighted by its own second derivative
  kEachPair,    // softmax: one for each pair of classes a < b, weighted by p_a p_b
};

// The best parameters of a classifier whose coefficients are zero, and their loss.
Matrix null_classifier(const Vector& class_weight, Index outputs, Index cols, bool intercept);
double null_cross_entropy(const Vector& class_weight, bool intercept);

// Scores are theta (x - shift, 1).
class Objective {
 public:
  struct Slopes {
    double total, penalty, penalty_curvature;
    double ceiling;  // that the loss plus the penalty's change must stay below
  };

  virtual ~Objective() = default;

  std::shared_ptr<const Loss> loss;
  Index rows = 0, cols = 0;
  Vector shift;         // empty is zero
  Vector class_weight;  // the total of each class; for one sigmoid, of the negatives and positives
  double passes = 0;    // so far

  virtual void evaluate(const Matrix& theta, int want, PassSums& sums) = 0;

  // Where reading the data twice costs no more than once, the rows' scores are kept, and a line
  // search needs no pass. Then this moves from the point last evaluated to the minimum along
  // -direction, of the loss plus a quadratic penalty, given their slopes at the start; evaluates
  // there; and returns the step's length.
  virtual bool keeps_scores() const { return false; }
  virtual double advance(const Matrix& /*direction*/, const Slopes&, int /*want*/, PassSums&) {
    return 0;
  }

  // Cross-products of [x(columns) 1], estimated from about `budget` rows each, drawn in proportion
  // to their curvature; exact if that is all of them.
  virtual std::vector<Matrix> curvature(const Matrix& theta, Selection columns, Coupling coupling,
                                        Index budget) = 0;

  virtual const ColumnStatistics& statistics() = 0;

  // The cost of one CPU cycle, and of curvature() for each row of its budget, in gradient passes.
  virtual double cycle_cost() const = 0;
  virtual double curvature_cost(Index columns, Coupling coupling) const = 0;

  // Null unless the rows are in this process.
  virtual const Dataset* local() const { return nullptr; }

  // Chooses float32 products where the data allows; returns whether that is now so.
  virtual bool use_single(bool) { return false; }

  Index outputs() const { return loss->outputs; }
  Index sets(Coupling coupling) const {
    return coupling == Coupling::kEachPair ? outputs() * (outputs() - 1) / 2 : outputs();
  }
  // Whether each matrix gets a sample of its own, rather than all sharing one read of the rows.
  bool draws_each_set(Index columns, Coupling coupling) const {
    return sets(coupling) > 1 && (coupling == Coupling::kEachOutput || columns > 128);
  }
  Coupling exact_coupling() const {
    return loss->is_softmax() ? Coupling::kEachPair : Coupling::kEachOutput;
  }
  Matrix null_model(bool intercept) const {
    return null_classifier(class_weight, outputs(), cols, intercept);
  }
  double null_loss(bool intercept) const { return null_cross_entropy(class_weight, intercept); }
};

class LocalObjective final : public Objective {
 public:
  // Shifts the columns that need it, if there is an intercept to absorb that.
  LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, bool intercept);

  // With a shift that is agreed with other parts of the same data.
  LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, Vector shift);

  void evaluate(const Matrix& theta, int want, PassSums& sums) override;
  std::vector<Matrix> curvature(const Matrix& theta, Selection columns, Coupling coupling,
                                Index budget) override;
  bool keeps_scores() const override;
  double advance(const Matrix& direction, const Slopes& slopes, int want, PassSums& sums) override;
  const ColumnStatistics& statistics() override;
  double cycle_cost() const override { return 1 / (pass_cycles(data_, outputs()) + 2000); }
  double curvature_cost(Index columns, Coupling coupling) const override;
  const Dataset* local() const override { return &data_; }
  bool use_single(bool wanted) override;

 private:
  Dataset data_;
  double nonzeros_;
  bool near_origin_;
  std::atomic<bool> needs_double_ = false;  // for its curvature
  std::unique_ptr<Pass> pass_;
  Matrix scores_, change_;  // rows x outputs
  std::optional<ColumnStatistics> statistics_;
};

// Replaces a tile's scores with its rows' second derivatives or, for pairs, with their
// probabilities times the root of their weight.
void curvature_factors(const Loss& loss, Tile tile, Coupling coupling);

// The total weight of each of the loss's classes, as Objective::class_weight has them.
Vector class_totals(const Dataset& data, const Loss& loss);

// Rewrites the intercept for scores of x - shift (sign 1) or of x again (sign -1).
void move_origin(Matrix& theta, const Vector& shift, double sign);

}  // namespace lineal
