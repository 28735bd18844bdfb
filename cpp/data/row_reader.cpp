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
  count_ = count;
  const Selection rows = order.slice(first, count);
  const Index targets = data_.y->cols;
  data_.y->copy(rows, Selection::all(targets), nullptr,
                Block<double>{y_.reserve(count * targets), targets, 1});
  weights_.reserve(count);
  for (Index i = 0; i < count && data_.weights; ++i) weights_[i] = data_.weights[rows[i]];
  if (sparse_) return void(lines_ = &sparse_->load(rows));
  if (in_place_) return;
  rows_.reserve(count);
  if (!shift_ && data_.x->row(rows[0])) {
    for (Index i = 0; i < count; ++i) rows_[i] = data_.x->row(rows[i]);
    return;
  }
  data_.x->copy(rows, data_.all_columns(), shift_,
                Block<double>{x_.reserve(count * cols_), cols_, 1});
  for (Index i = 0; i < count; ++i) rows_[i] = &x_[i * cols_];
}

}  // namespace lineal
