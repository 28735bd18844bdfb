// From the cross-products that an Objective gives to a Hessian.
#pragma once

#include "objective/objective.hpp"

namespace lineal {

// The Hessian over `coordinates`, whose columns index the matrices that curvature() gave.
Matrix assemble_hessian(const std::vector<Matrix>& products, Coupling coupling, Index outputs,
                        const std::vector<Coordinate>& coordinates);

// A sample can miss a rare column, or overweigh it. Mends those by the diagonal of all rows, and
// returns the most curvature that this may have added to each column.
Vector mend_rare_columns(std::vector<Matrix>& products, Coupling coupling, Selection columns,
                         const PassSums& all_rows);

}  // namespace lineal
