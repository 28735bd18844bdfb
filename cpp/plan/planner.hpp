// Every choice of route, as pure functions of the data's shape, the penalty, the options and the
// length of the path. core/costs.hpp has the costs that they weigh.
#pragma once

#include "loss/penalty.hpp"
#include "objective/objective.hpp"
#include "plan/options.hpp"
#include "reduce/read_moments.hpp"

namespace lineal {

// Tall data of up to this many columns is solved from its moments, which a model can then keep.
constexpr Index kKeptColumns = 256;

// All that the planner knows of the data. Costs are in cycles, and infinite if memory is short.
struct Shape {
  double rows, cols, outputs, entries_per_row;
  double entries;  // of the whole matrix, though these rows may be a fold of it
  bool sparse, single;
  double pass;          // one gradient
  double moments;       // the columns' cross-products
  double row_products;  // and their factorisation

  Shape(const Dataset& data, Index outputs);
};

// Whether the moments cost no more than some dozens of passes.
bool suits_moments(const Shape& shape);

Precision moments_precision(Index cols, Index outputs, const PenaltySpec& spec,
                            const Options& options, Index solves_ahead, bool has_basis);

// What conjugate gradients have cost so far, along a path.
struct IterationRecord {
  double total = 0, last = 0;
  bool given_up = false;
};

struct LeastSquaresPlan {
  bool iterates;  // conjugate gradients go first
  Route direct;   // kMoments or kRowSpace, if they do not go or do not end
  double pass;    // the cycles of one iteration

  // The passes after which the direct route takes over; infinite if that is too large to.
  double budget;
  double polish_tol;  // see IterationPlan
};

// With no L1 penalty and no bound. It may give up iteration for the rest of the path.
LeastSquaresPlan plan_least_squares(const Shape& shape, const PenaltySpec& spec,
                                    const Options& options, Index solves_ahead,
                                    IterationRecord& record);

// Whether an SVD is too large to stand in for conjugate gradients that failed the check.
bool is_too_large_for_svd(double rows, double cols);

// With an L1 penalty or a bound: kMoments, kPasses or kColumns. `repeated` says that other solves
// will share the work, and `begun` that one has run without the moments.
Route plan_composite_least_squares(const Shape& shape, const PenaltySpec& spec,
                                   const Options& options, Index solves_ahead, bool repeated,
                                   bool begun);

// For any other loss with an L1 penalty: kPasses or kColumns.
Route plan_composite_glm(const Shape& shape, const Options& options);

// Whether an L2 problem should be traded for a square one with the same row products, given that
// those are `known` or not.
bool prefers_row_basis(const Shape& shape, const Options& options, Index solves_ahead, bool known);

enum class Structure {
  kDiagonal,  // of the centred columns, beside a block for the heavy ones
  kBlocks,    // softmax: each class on its own
  kFull,
};

// Of a preconditioner.
struct Plan {
  Structure structure = Structure::kDiagonal;
  Index rows = 0;   // of the sample
  double cost = 1;  // in gradient passes
};

// The best structure that costs at most `allowance` passes, on `effort` times the usual sample.
// See Options::refine.
Plan plan_preconditioner(const Objective& objective, double allowance, double effort, bool refine);

// Whether a Hessian should come from a sample of that many rows, rather than from all.
bool is_worth_sampling(const Objective& objective, double rows);

// The most coefficients that the safe Newton method takes.
constexpr Index kLargestSafeSet = 5000;

// The cycles after which a fast route that has not ended should give way to that method, on a
// working set of `size` whose Hessian costs that much. Infinite if the set is too large.
double patience_before_safe_newton(Index size, double hessian_cycles);

// Whether `count` solvers are quicker on one thread each than in turn on all.
bool pays_side_by_side(double pass, Index count, Index threads);

}  // namespace lineal
