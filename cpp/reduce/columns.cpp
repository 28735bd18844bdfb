#include "reduce/columns.hpp"

#include "core/parallel.hpp"
#include "design/sparse.hpp"
#include "kernels/sparse.hpp"

namespace lineal {
Columns::Columns(const Dataset& data, bool centre) : data_(data), slot_(data.cols(), -1) {
  const Source& x = *data.x;
  if (!data.is_whole()) {
    weights_.setZero(x.rows);
    for (Index i = 0; i < data.rows.count; ++i) weights_[data.rows[i]] += data.weight(data.rows[i]);
    data_ = {data.x, data.y, Selection::all(x.rows), weights_.data()};
  }
  if (x.by_columns) in_place_ = x.view(double{});
  statistics_ = skips_columns() ? statistics_by_columns(data_) : column_statistics(data_);
  const auto far = is_far_from_origin(statistics_.mean.array(), statistics_.variance.array(),
                                      is_sparse() ? 1e2 : 1e4)
                       .eval();
  shift_ = !centre       ? Vector::Zero(x.cols)
           : is_sparse() ? Vector(far.select(statistics_.mean, 0))
                         : statistics_.mean;
  if (centre && far.any()) in_place_.reset();
  if (!skips_columns()) {
    pass_ = std::make_unique<Pass>(Dataset{data_.x, nullptr, data_.rows},
                                   centre && far.any() ? shift_ : Vector(), 1);
  }
}

Line Columns::read_sparse(Index column, Copy& space) const {
  const Compressed& matrix = data_.x->sparse()->by_column();
  const Index room = matrix.is_native() ? 0 : matrix.length(column), rows = data_.x->rows;
  if (shift_[column] == 0)
    return matrix.line(column, space.index.reserve(room), space.value.reserve(room));
  double* full = space.value.reserve(rows);
  std::fill_n(full, rows, -shift_[column]);
  LineReader read_line(matrix);
  add_scaled(full, 1, read_line(column));
  return {nullptr, full, rows};
}

Line Columns::line(Index slot) const {
  if (is_sparse()) return sparse_[slot].line;
  return {nullptr, &dense_[slot * data_.x->rows], data_.x->rows};
}

Indices Columns::hold(const Indices& wanted) {
  const Index rows = data_.x->rows;
  std::vector<bool> keep(held_.size());
  Indices fresh, earlier(held_.size());
  for (Index j : wanted) {
    if (slot_[j] >= 0) {
      keep[slot_[j]] = true;
    } else {
      fresh.push_back(j);
    }
  }
  for (Index s = 0; s < Index(held_.size()); ++s) earlier[s] = s;
  for (Index s = Index(held_.size()) - 1; s >= 0; --s) {  // the last slot fills each hole
    if (keep[s]) continue;
    const Index last = Index(held_.size()) - 1;
    slot_[held_[last]] = std::int32_t(s);
    slot_[held_[s]] = -1;
    held_[s] = held_[last];
    earlier[s] = earlier[last];
    if (is_sparse()) {
      std::swap(sparse_[s], sparse_[last]);
    } else if (s != last) {
      std::copy_n(&dense_[last * rows], rows, &dense_[s * rows]);
    }
    held_.pop_back();
    earlier.pop_back();
  }
  const Index kept = Index(held_.size()), count = kept + Index(fresh.size());
  for (Index j : fresh) {
    slot_[j] = std::int32_t(held_.size());
    held_.push_back(j);
  }
  if (is_sparse()) {
    sparse_.resize(count);
    for (Index s = kept; s < count; ++s) sparse_[s].line = read_sparse(held_[s], sparse_[s]);
    return earlier;
  }
  if (count > capacity_) {
    require_memory(16.0 * rows * count, "The working set's columns");
    capacity_ = std::min(data_.cols(), 2 * count);
    Buffer<double> larger(capacity_ * rows);
    std::copy_n(dense_.data(), kept * rows, larger.data());
    dense_ = std::move(larger);
  }
  if (fresh.empty()) return earlier;
  parallel_segments(rows, 3.0 * fresh.size(), [&](Index first, Index length) {
    data_.x->copy({length, first}, Selection::of(fresh), shift_.data(),
                  Block<double>{&dense_[kept * rows + first], 1, rows});
  });
  return earlier;
}

void Columns::correlate(const Matrix& r, Selection columns, Matrix& gradient) {
  const Index outputs = r.cols(), cols = data_.cols(), rows = r.rows();
  const Vector total = r.colwise().sum();
  gradient.resize(outputs, cols + 1);
  if (is_sparse()) {
    const Compressed& matrix = data_.x->sparse()->by_column();
    const Matrix by_row = outputs > 1 ? Matrix(r.transpose()) : Matrix();
    const Index pieces = task_count(2.0 * data_.x->entries() * outputs) > 1 ? 64 : 1;
    parallel_ranges(columns.count, std::min(pieces, columns.count),
                    [&](Index, Index begin, Index end) {
                      check_interrupt();
                      Copy space;
                      for (Index c = begin; c < end; ++c) {
                        const Index j = columns[c];
                        const Line line = matrix.is_native() && shift_[j] == 0
                                              ? matrix.line(j, nullptr, nullptr)
                                              : read_sparse(j, space);
                        if (outputs > 1 && line.index) {
                          sparse_dots(line, by_row.data(), outputs, &gradient(0, j));
                        } else {
                          for (Index k = 0; k < outputs; ++k) gradient(k, j) = dot(line, &r(0, k));
                        }
                      }
                    });
  } else if (in_place_) {
    backwards_ = !backwards_;  // starts with what the last sweep left in cache
    parallel_segments(columns.count, double(r.size()), [&](Index begin, Index length) {
      const Index width = columns.is_range() ? 4 : 1, groups = ceil_div(length, width);
      for (Index g = 0; g < groups; ++g) {
        if (g % 64 == 0) check_interrupt();
        const Index c = begin + width * (backwards_ ? groups - 1 - g : g),
                    run = std::min(width, begin + length - c);
        const Index j = columns[c];
        Matrix::ColsBlockXpr out = gradient.middleCols(j, run);
        out = -total.lazyProduct(shift_.segment(j, run).transpose());
        const Lines<const double> x{&(*in_place_)(0, j), run, in_place_->col_stride};
        if (outputs == 1) {
          add_dots<double>({out.data(), 1, 0}, {r.data(), 1, 0}, x, rows);
        } else {
          add_dots<double>({out.data(), run, outputs}, x, {r.data(), outputs, rows}, rows);
        }
      }
    });
  } else {
    if (outputs != pass_->outputs())
      pass_ = std::make_unique<Pass>(pass_->data(), pass_->shift(), outputs);
    PassSums sums;
    sums.gradient = std::move(gradient);
    pass_->run(
        nullptr, nullptr, Pass::kGradient, [&](const Tile& tile) { tile.add_scores(r); }, sums);
    gradient = std::move(sums.gradient);
    if (pass_->shift().size() == 0)
      gradient.leftCols(cols) -= total.lazyProduct(shift_.transpose());
  }
  gradient.col(cols) = total;
}

}  // namespace lineal
