#include "plan/planner.hpp"

#include "reduce/gram.hpp"
#include "reduce/row_products.hpp"

namespace lineal {
namespace {

// The passes that the moments may cost. Folds and paths share them; one L1 solve takes few passes,
// and fewer if the data is dense; each further point of a path takes about two.
constexpr double kSharedMoments = 40, kSparseL1Solve = 12, kDenseL1Solve = 6, kPathPoint = 2;

// The passes that a direct solve must cost before conjugate gradients are worth a try: if dense
// data must get all its digits, if it is wide, and otherwise.
constexpr double kPolishedIterations = 70, kWideIterations = 35, kIterations = 20;

// The passes of L-BFGS that a row basis saves, on the first solve and on each further one.
constexpr double kBasisSaves = 20, kBasisSavesAgain = 12;

// A sparse matrix is never traded for a square one with more entries than both of these.
constexpr double kSquareOverSparse = 4, kSmallSquare = 2.5e7;

constexpr double kLargestSvd = 6000;  // of the shorter side

// With this many rows for each coefficient, a working set's Hessian beats copying its columns. For
// sparse data and for softmax that holds up to the given numbers of coefficients.
constexpr double kTall = 10, kLargestSparseHessian = 500, kLargestSoftmaxHessian = 2500;

// The passes that the first sample's cross-products may cost. A step leaves a share of the error
// that is about parameters / sample, unless the curvature keeps changing, as it does with several
// classes, in a rough start and along a path.
constexpr double kSamplePasses = 0.5, kRoughSamplePasses = 0.3;
constexpr double kMostSampled = 0.6;  // of the rows; beyond that, all are taken

constexpr double kSafeNewtonSteps = 15;

// Solvers with dearer passes than this share the threads well, and would not share the cache.
constexpr double kLargestSideBySide = 1e8, kThreadEfficiency = 0.8;

bool fits_square(double side, double copies = 1) {
  return kSquareBytes * copies * side * side < memory_limit();
}

}  // namespace

Shape::Shape(const Dataset& data, Index outputs)
    : rows(double(data.rows.count)),
      cols(double(data.cols())),
      outputs(double(outputs)),
      entries_per_row(data.entries_per_row()),
      entries(data.x->entries()),
      sparse(data.x->sparse()),
      single(data.x->single && !sparse),
      pass(pass_cycles(data, outputs)),
      moments(fits_square(cols) ? rows * gram_cycles(*data.x, data.cols(), entries_per_row, 1) +
                                      kGramEntry * cols * cols
                                : kInfinity),
      row_products(fits_square(rows) ? row_space_cycles(data) : kInfinity) {}

bool suits_moments(const Shape& shape) {
  // Each fit then costs a factorisation, where sparse data would have been cheap to iterate on.
  const double factorise = shape.sparse ? kRefactorisation * cholesky_cycles(shape.cols) : 0;
  return shape.rows > shape.cols &&
         shape.moments + factorise < kSharedMoments * shape.pass + kSmallJob;
}

// Refinement takes a few passes for each solve, and moments that are kept must be exact.
Precision moments_precision(Index cols, Index outputs, const PenaltySpec& spec,
                            const Options& options, Index solves_ahead, bool has_basis) {
  if (solves_ahead > 0) return Precision::kAsStored;
  if (spec.l2 > 0 && cols > kKeptColumns + 16 * outputs && !has_basis) return Precision::kRough;
  return options.refine ? Precision::kLooseResidual : Precision::kAsStored;
}

LeastSquaresPlan plan_least_squares(const Shape& shape, const PenaltySpec& spec,
                                    const Options& options, Index solves_ahead,
                                    IterationRecord& record) {
  const double pass = shape.pass + 8 * shape.cols * shape.outputs;
  const double tall = shape.moments / (shape.single ? 2 : 1) + cholesky_cycles(shape.cols);
  const bool wide =
      options.route == Route::kRowSpace ||
      (options.route != Route::kMoments && shape.rows <= shape.cols && tall > kSmallJob / 10);
  const double direct = wide ? shape.row_products : tall, side = std::min(shape.rows, shape.cols);
  const bool affordable =
      !shape.sparse || side * side < std::max(kSquareOverSparse * shape.entries, kSmallSquare);

  // Along a path the products are made once, and each penalty then costs one factorisation.
  const double saving = record.last - cholesky_cycles(side);
  record.given_up |= affordable && saving > 0 && record.total + saving * solves_ahead > direct;

  // Iteration gets to try when it may well be cheaper. Only a direct solve finds a rank, so dense
  // least squares never iterates, and sparse least squares only if the job is large.
  const bool all_digits = options.digits == Digits::kAll, polishes = all_digits && !shape.sparse;
  const double small_jobs = !shape.sparse ? 10 : !all_digits ? 0.1 : spec.l2 > 0 ? 1 : 10;
  const double iterations = polishes                ? kPolishedIterations
                            : wide && !shape.sparse ? kWideIterations
                                                    : kIterations;
  const bool forced = options.route == Route::kConjugateGradient;
  return {.iterates = forced || (options.route == Route::kAuto && (shape.sparse || spec.l2 > 0) &&
                                 !record.given_up && direct > small_jobs * kSmallJob &&
                                 direct > iterations * pass),
          .direct = wide ? Route::kRowSpace : Route::kMoments,
          .pass = pass,
          .budget = affordable && !forced ? direct / pass : kInfinity,
          .polish_tol = polishes                         ? 1e-24
                        : all_digits && pass < kSmallJob ? 1e-8 * options.tol
                                                         : kInfinity};
}

bool is_too_large_for_svd(double rows, double cols) {
  const double side = std::min(rows, cols);
  return side > kLargestSvd || 48 * side * cols > memory_limit() / 4;
}

Route plan_composite_least_squares(const Shape& shape, const PenaltySpec& spec,
                                   const Options& options, Index solves_ahead, bool repeated,
                                   bool begun) {
  if (options.route == Route::kMoments || options.route == Route::kPasses ||
      options.route == Route::kColumns) {
    return options.route;
  }
  const bool tall = shape.rows > shape.cols;
  const bool long_path = tall && shape.cols * shape.cols < kSquareOverSparse * shape.entries &&
                         shape.moments < kPathPoint * double(solves_ahead) * shape.pass;
  const bool no_working_set = !begun && spec.l1 == 0 && !shape.sparse && tall;
  const double one_solve = (shape.sparse ? kSparseL1Solve : kDenseL1Solve) * shape.pass + kSmallJob;
  if (long_path || no_working_set ||
      (suits_moments(shape) &&
       (repeated || begun || shape.cols <= kKeptColumns || shape.moments < one_solve))) {
    return Route::kMoments;
  }
  return !shape.sparse && shape.rows > kTall * shape.cols ? Route::kPasses : Route::kColumns;
}

Route plan_composite_glm(const Shape& shape, const Options& options) {
  if (options.route == Route::kPasses || options.route == Route::kColumns) return options.route;
  const double size = shape.outputs * shape.cols;
  const bool small = shape.sparse ? size <= kLargestSparseHessian
                                  : shape.outputs == 1 || size <= kLargestSoftmaxHessian;
  return shape.rows > kTall * size && small ? Route::kPasses : Route::kColumns;
}

bool prefers_row_basis(const Shape& shape, const Options& options, Index solves_ahead, bool known) {
  if (options.route != Route::kAuto) {
    return options.route == Route::kRowSpace && shape.cols > shape.rows;
  }
  const double saved = (kBasisSaves + kBasisSavesAgain * double(solves_ahead)) * shape.pass;
  return shape.entries_per_row >= 2 * shape.rows && (known || shape.row_products <= saved);
}

Plan plan_preconditioner(const Objective& objective, double allowance, double effort, bool refine) {
  const double width = objective.cols + 1.0, outputs = double(objective.outputs());
  const double passes = outputs == 1 && refine ? kSamplePasses : kRoughSamplePasses;
  const auto plan = [&](Structure structure, Coupling coupling, double size, double copies,
                        double fewest_rows) {
    const double per_row = objective.curvature_cost(objective.cols, coupling);
    double rows = effort * std::max(fewest_rows, passes / per_row);
    // Few rows have much curvature for any one class or pair, and a sample takes all of those.
    if (objective.draws_each_set(objective.cols, coupling)) {
      rows = std::min(rows, (structure == Structure::kFull ? 5.0 : 3.0) * objective.rows /
                                    objective.sets(coupling) +
                                3 * width);
    }
    if (!is_worth_sampling(objective, rows)) rows = double(objective.rows);
    const double factorise =
        copies * (kHessianDiscount * cholesky_cycles(size) + kGramEntry * size * size);
    const double cost = rows * per_row + factorise * objective.cycle_cost() + 0.5;
    return Plan{structure, Index(rows), fits_square(size, copies) ? cost : kInfinity};
  };
  const double size = outputs * width;
  const Plan full = plan(Structure::kFull, objective.exact_coupling(), size, 1, 8 * size);
  if (full.cost <= allowance) return full;
  if (outputs > 1) {
    const Plan blocks = plan(Structure::kBlocks, Coupling::kEachOutput, width, outputs, 3 * width);
    if (blocks.cost <= allowance) return blocks;
  }
  return {Structure::kDiagonal, 0, 1 / outputs};
}

bool is_worth_sampling(const Objective& objective, double rows) {
  return objective.local() && rows <= kMostSampled * double(objective.rows);
}

double patience_before_safe_newton(Index size, double hessian_cycles) {
  const double n = double(size);
  if (size > kLargestSafeSet / 2) return kInfinity;
  return kSafeNewtonSteps *
         (hessian_cycles + cholesky_cycles(n) + kSafeModelEntry * n * n + kSmallJob);
}

bool pays_side_by_side(double pass, Index count, Index threads) {
  const double side_by_side = double(count) / double(ceil_div(count, threads));
  return pass < kLargestSideBySide &&
         side_by_side > std::min(kThreadEfficiency * double(threads), 1 + pass / kSmallJob);
}

}  // namespace lineal
