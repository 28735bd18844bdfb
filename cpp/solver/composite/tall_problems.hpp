// Composite problems on tall data, whose models are Gram matrices: no column is ever copied.
#pragma once

#include "reduce/moments.hpp"
#include "solver/composite/working_set.hpp"

namespace lineal {

// Squared loss of one target, from the moments alone. `products` are moments.products(intercept).
std::unique_ptr<CompositeProblem> moment_problem(const Moments& moments,
                                                 std::shared_ptr<const Matrix> products,
                                                 Index target, bool intercept);

// Any loss, with a pass for each gradient and the working set's Hessian from a sample of rows.
std::unique_ptr<CompositeProblem> pass_problem(std::shared_ptr<Objective> objective,
                                               bool intercept);

// See CompositeProblem::curvature.
Vector curvature_bounds(const ColumnStatistics& statistics, double per_weight, bool intercept);

// See CompositeProblem::products.
Matrix pooled_curvature(Objective& objective, const Matrix& theta, const Indices& columns);

// The null model and its loss, for squared loss of the data's one target.
void set_null_regression(CompositeProblem& problem, const Dataset& data);

}  // namespace lineal
