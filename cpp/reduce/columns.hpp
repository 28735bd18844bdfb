// Access by column, for coordinate descent on wide or sparse data.
#pragma once

#include "kernels/vectors.hpp"
#include "reduce/moments.hpp"
#include "reduce/pass.hpp"

namespace lineal {

// Columns span every row of the source; rows outside the dataset have weight 0.
class Columns {
 public:
  // With `centre`, dense columns and mostly full sparse ones are read less their mean.
  Columns(const Dataset& data, bool centre);

  const Dataset& data() const { return data_; }
  const ColumnStatistics& statistics() const { return statistics_; }
  const Vector& shift() const { return shift_; }
  bool is_sparse() const { return data_.x->sparse(); }

  // Whether correlate() is cheaper for fewer columns.
  bool skips_columns() const { return is_sparse() || in_place_; }

  // Holds exactly `wanted`, in slots. Returns the earlier slot of what each slot
  // now holds, for those that were held before: they come first.
  Indices hold(const Indices& wanted);

  const Indices& held() const { return held_; }
  Index slot(Index column) const { return slot_[column]; }
  Line line(Index slot) const;

  // The held columns of a dense source, side by side.
  Eigen::Map<const Matrix> dense() const {
    return {dense_.data(), data_.x->rows, Index(held_.size())};
  }

  // gradient(k, j) = column j times r(:, k), for `columns`; the last column gets the sum of r.
  void correlate(const Matrix& r, Selection columns, Matrix& gradient);

 private:
  struct Copy {  // of a sparse column that cannot be read in place
    Buffer<std::int32_t> index;
    Buffer<double> value;
    Line line;
  };

  Line read_sparse(Index column, Copy& space) const;

  Dataset data_;
  Vector weights_;
  ColumnStatistics statistics_;
  Vector shift_;
  std::optional<Block<const double>> in_place_;
  std::unique_ptr<Pass> pass_;
  Indices held_;
  std::vector<std::int32_t> slot_;
  Buffer<double> dense_;
  Index capacity_ = 0;
  bool backwards_ = false;
  std::vector<Copy> sparse_;
};

}  // namespace lineal
