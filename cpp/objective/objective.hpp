// The seam between solvers and data: a loss summed over rows, known only through passes.
#pragma once

#include <atomic>

#include "core/costs.hpp"
#include "loss/loss.hpp"
#include "reduce/statistics.hpp"

namespace lineal {

// Which cross-products make up the Hessian.
enum class Coupling {
  kEachOutput,  // one matrix for each output, weighted by its own second derivative
  kEachPair,    // softmax: one for each pair of classes a < b, weighted by p_a p_b
};

// The parameter of one output and one column; the intercept is the column after the last.
struct Coordinate {
  Index output, column;
};
constexpr Index kEveryOutput = -1;  // stands for the sum of the outputs' own curvatures

inline Vector pick(const Matrix& from, const std::vector<Coordinate>& coordinates) {
  return Vector::NullaryExpr(coordinates.size(), [&](Index i) {
    return from(coordinates[i].output, coordinates[i].column);
  });
}

// A Newton step that changes no margin by more than this leads to a feasible dual point. So the
// minimum exists, and twice the step's decrease bounds the distance from it.
constexpr double kShortStep = 0.5;

// A row has a margin against each class but its own: the amount by which its own class scores
// higher. These are sums over the margins that a direction v has; see solver/separation.hpp.
struct MarginSums {
  Matrix gradient;  // by v, of half the weighted squares of the margins that should not move
  double gain = 0;  // the largest margin
  double loss = 0;  // the size of the most negative one
};

// The parameters whose coefficients are zero.
Matrix constant_model(const Loss::Constant& best, Index cols);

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
  Vector shift;       // empty is zero
  Vector totals;      // see Loss::totals
  Vector roundoff;    // Source::roundoff of each column
  double passes = 0;  // so far

  // Columns that vary only by rounding, which the first pass with a diagonal finds. They then count
  // as zero in every gradient and Hessian.
  Indices constant;
  bool knows_constant = false;

  void evaluate(const Matrix& theta, int want, PassSums& sums);

  // For the sums of a pass that was made elsewhere.
  void ignore_constant_columns(const Matrix& theta, int want, PassSums& sums);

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
  std::vector<Matrix> curvature(const Matrix& theta, Selection columns, Coupling coupling,
                                Index budget);
  std::optional<Dataset> last_sample;  // has the rows of those cross-products, if they are local

  // If positive, curvature() gives a row at least damping / (1 + margin^2), as a barrier method
  // would, but no more than a quadratic that majorises its loss. Cross-entropy's own curvature
  // fades exponentially, so that a Newton step on nearly separable data runs into one heavy row
  // after another, unseen.
  double damping = 0;

  // The upper-triangular R whose R'R is the Hessian over `coordinates`, by Householder QR of all
  // rows: it resolves what cross-products lose. It is cheapest if their outputs rise.
  virtual Matrix hessian_root(const Matrix& theta, const std::vector<Coordinate>& coordinates) = 0;

  // The most by which a step changes any margin, among some rows or all. `steps` has one or more,
  // below one another.
  virtual Vector reach(const Matrix& steps, const std::optional<Dataset>& among) = 0;

  // A bound on that for all rows, which takes no pass; infinity if no pass has measured the rows.
  double reach_bound(const Matrix& step) const;
  bool measures_rows = false;  // asks the next evaluate() to
  Vector row_metric;           // a factor on each column's squares, if dense
  double longest_row = kInfinity;

  virtual MarginSums margins(const Matrix& theta, const Matrix& v) = 0;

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
  Loss::Constant best_constant(bool intercept) const {
    return loss->best_constant(totals, intercept);
  }
  Matrix null_model(bool intercept) const { return constant_model(best_constant(intercept), cols); }

  // The columns' norms about zero, weighted as in the sums of a pass with a diagonal.
  Vector sizes(const PassSums& sums) const;

 protected:
  virtual void sum_rows(const Matrix& theta, int want, PassSums& sums) = 0;
  virtual std::vector<Matrix> cross_products(const Matrix& theta, Selection columns,
                                             Coupling coupling, Index budget) = 0;
};

class LocalObjective final : public Objective {
 public:
  // Shifts the columns that need it, if there is an intercept to absorb that.
  LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, bool intercept);

  // With a shift that is agreed with other parts of the same data.
  LocalObjective(Dataset data, std::shared_ptr<const Loss> loss, Vector shift);

  Matrix hessian_root(const Matrix& theta, const std::vector<Coordinate>& coordinates) override;
  Vector reach(const Matrix& steps, const std::optional<Dataset>& among) override;
  MarginSums margins(const Matrix& theta, const Matrix& v) override;
  bool keeps_scores() const override;
  double advance(const Matrix& direction, const Slopes& slopes, int want, PassSums& sums) override;
  const ColumnStatistics& statistics() override;
  double cycle_cost() const override {
    return 1 / (pass_cycles(data_, outputs()) + kLocalPassOverhead);
  }
  double curvature_cost(Index columns, Coupling coupling) const override;
  const Dataset* local() const override { return &data_; }
  bool use_single(bool wanted) override;

 private:
  void sum_rows(const Matrix& theta, int want, PassSums& sums) override;
  std::vector<Matrix> cross_products(const Matrix& theta, Selection columns, Coupling coupling,
                                     Index budget) override;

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
void curvature_factors(const Loss& loss, Tile tile, Coupling coupling, double damping = 0);

// The loss of each output, as Tile::totals has them, for parameters in the user's coordinates.
Vector losses_at(const Dataset& data, const Loss& loss, Matrix theta);

// Rewrites the intercept for scores of x - shift (sign 1) or of x again (sign -1).
void move_origin(Matrix& theta, const Vector& shift, double sign);

}  // namespace lineal
