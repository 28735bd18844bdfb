#include "data/row_reader.hpp"

namespace lineal {

RowReader::RowReader(const Dataset& data, const double* shift)
    : data_(data), shift_(shift), cols_(data.cols()) {
  if (data.x->sparse()) sparse_.emplace(*data.x->sparse(), shift);
  if (!shift && !data.x->by_columns) in_place_ = data.x->view(double{});
}

void RowReader::load(Selection order, Index first, Index count) {
  order_ = order;
  first_ = first;
  const Selection rows = order.slice(first, count);
  const Index targets = data_.y->cols;
  data_.y->copy(rows, Selection::all(targets), nullptr,
                Block<double>{y_.reserve(count * targets), targets, 1});
  if (sparse_) {
    lines_ = &sparse_->load(rows);
  } else if (!in_place_) {
    data_.x->copy(rows, data_.all_columns(), shift_,
                  Block<double>{x_.reserve(count * cols_), cols_, 1});
  }
}

}  // namespace lineal
