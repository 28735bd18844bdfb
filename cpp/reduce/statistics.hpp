// The columns' means and variances.
#pragma once

#include "design/dataset.hpp"
#include "design/rounding.hpp"

namespace lineal {

struct ColumnStatistics {
  double weight = 0;
  Vector mean, variance;  // a constant column's variance is exactly 0

  void merge(const ColumnStatistics& other);

  // The means of a constant column's parts differ by rounding, which a merge takes for variance.
  ColumnStatistics without_rounding(const Vector& roundoff) const;

  // The columns' norms about zero.
  Vector sizes() const { return (weight * (variance + mean.cwiseAbs2())).cwiseSqrt(); }

  // As Profile::shift.
  Vector far_means() const {
    const auto far = is_far_from_origin(mean.array(), variance.array()).eval();
    return far.any() ? Vector(far.select(mean, 0)) : Vector();
  }
};
ColumnStatistics column_statistics(const Dataset& data);

// The same a column at a time, of all rows of a sparse matrix or of column-major doubles.
ColumnStatistics statistics_by_columns(const Dataset& data);

}  // namespace lineal
