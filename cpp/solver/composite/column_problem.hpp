// The composite problem on wide or sparse data: scores come from the working set's columns alone.
#pragma once

#include "reduce/columns.hpp"
#include "solver/composite/working_set.hpp"

namespace lineal {

// `y` is the one target, or the class numbers. Problems that share `columns` must not run at once.
std::unique_ptr<CompositeProblem> column_problem(std::shared_ptr<Columns> columns,
                                                 std::shared_ptr<const Source> y,
                                                 std::shared_ptr<const Loss> loss, bool intercept);

}  // namespace lineal
