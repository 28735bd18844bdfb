// One column of another source.
#pragma once

#include "design/dataset.hpp"

namespace lineal {

class OneColumn final : public SourceOf<OneColumn> {
 public:
  OneColumn(std::shared_ptr<const Source> whole, Index column)
      : whole_(std::move(whole)), column_(column) {
    rows = whole_->rows;
    cols = 1;
    by_columns = true;
  }

  template <class T>
  void copy_as(Selection rows, Selection, const double* shift, Block<T> out) const {
    const Vector shifts = Vector::Constant(shift ? column_ + 1 : 0, shift ? *shift : 0);
    whole_->copy(rows, {1, column_}, data_or_null(shifts), out);
  }

 private:
  std::shared_ptr<const Source> whole_;
  Index column_;
};

}  // namespace lineal
