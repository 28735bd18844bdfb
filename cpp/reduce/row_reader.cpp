#include "reduce/row_reader.hpp"

namespace lineal {

RowReader::RowReader(const Dataset& data, const double* shift)
    : data_(data), shift_(shift), targets_(data.y->cols), weighted_(data.weights) {
  const SparseSource* sparse = data.x->sparse();
  if (sparse) sparse_.emplace(*sparse, shift);
  in_place_ = sparse ? sparse_->plain() && sparse_->plain()->is_native()
                     : !shift && !data.x->by_columns && data.x->view(double{});
  ahead_ = in_place_ ? 6 : data.entries_per_row() > 16 ? 2 : 0;
}

void RowReader::load(Selection order, Index first, Index count) {
  Selection rows = order.slice(first, count);
  data_.y->copy(rows, Selection::all(targets_), nullptr,
                Block<double>{y_.reserve(count * targets_), targets_, 1});
  weights_.reserve(count);
  for (Index i = 0; i < count && weighted_; ++i) weights_[i] = data_.weights[rows[i]];
  if (in_place_) rows = order.slice(first, std::min(count + ahead_, order.count - first));
  fetching_ = ahead_ && (order.list || !in_place_) ? rows.count - ahead_ : 0;
  if (sparse_) {
    lines_ = sparse_->load(rows).data();
    return;
  }
  const Index cols = data_.cols();
  lines_ = dense_.reserve(rows.count);
  if (!shift_ && data_.x->point_at(rows, dense_.data())) return;
  data_.x->copy(rows, data_.all_columns(), shift_,
                Block<double>{x_.reserve(count * cols), cols, 1});
  for (Index i = 0; i < count; ++i) dense_[i] = {nullptr, &x_[i * cols], cols};
}

}  // namespace lineal
