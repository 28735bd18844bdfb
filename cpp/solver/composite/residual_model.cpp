#include "solver/composite/residual_model.hpp"

#include "core/memory.hpp"
#include "linalg/multiply.hpp"

namespace lineal {
namespace {

// to += scale * x * factor, entry by entry
void add_weighted(double* __restrict to, double scale, Line x, const double* __restrict factor) {
  if (x.index)
    return x.for_each([=](Index i, double value) { to[i] += scale * value * factor[i]; });
  Eigen::Map<Eigen::ArrayXd>(to, x.count) += scale *
                                             Eigen::Map<const Eigen::ArrayXd>(x.value, x.count) *
                                             Eigen::Map<const Eigen::ArrayXd>(factor, x.count);
}

double weighted_dot(Line x, const double* a, const double* b) {
  if (x.index) return sparse_sum(x, [=](Index i) { return a[i] * b[i]; });
  using Values = Eigen::Map<const Eigen::ArrayXd>;
  return (Values(x.value, x.count) * Values(a, x.count) * Values(b, x.count)).sum();
}

constexpr Index kLongColumn = 4096;

Index tasks_for(Line x, Index terms) {
  return task_count(double(x.count * terms) * (x.index ? 8 : 1));
}

// Runs body(task, stretch) over a column, in stretches that stay in the first-level cache. No two
// share a row.
template <class Body>
void for_each_stretch(Line x, Index tasks, Body&& body) {
  constexpr Index kEntries = 512;
  parallel_ranges(x.count, tasks, [&](Index task, Index begin, Index end) {
    for (Index at = begin; at < end; at += kEntries) {
      const Line part{x.index ? x.index + at : nullptr, x.value + at, std::min(kEntries, end - at)};
      body(task, {part, x.index ? 0 : at});
    }
  });
}

}  // namespace

ResidualModel::ResidualModel(std::vector<Term> terms, const RowCurvature& rows, const Vector& w,
                             const Vector& gradient, const Vector& intercept_gradient)
    : terms_(std::move(terms)),
      rows_(rows),
      mixed_at_(rows.rows * rows.outputs),
      intercepts_at_(mixed_at_ + (rows.softmax ? rows.rows : 0)),
      start_(w),
      diagonal_(w.size()) {
  const Index n = w.size(), outputs = rows.outputs;
  const bool softmax = rows.softmax;
  state.setZero(intercepts_at_ + outputs);
  for (const Term& term : terms_)
    epoch_cycles += 60 + term.x.count * (term.x.index ? 5 : 0.8) * (1 + softmax);

  if (softmax) blocks_.resize(n);
  Matrix cross = Matrix::Zero(outputs, n);
  Indices firsts;  // of the runs of terms that share a column
  for (Index i = 0; i < n; ++i) {
    const auto [x, k, sum, squares] = terms_[i];
    if (squares >= 0) {
      cross(k, i) = sum;
      diagonal_[i] = squares;
    } else if (starts_column(i)) {
      firsts.push_back(i);
    }
  }
  const Index runs = Index(firsts.size());
  firsts.push_back(n);
  const Index pieces = task_count(epoch_cycles * outputs) > 1 ? std::min<Index>(runs, 64) : 1;
  parallel_ranges(runs, pieces, [&](Index, Index begin, Index end) {
    Buffer<double> space;
    for (Index run = begin; run < end; ++run) weigh(firsts[run], firsts[run + 1], cross, space);
  });

  Matrix own = Matrix::Zero(outputs, outputs);
  if (intercept_gradient.size() && softmax) {
    own = -inner_products(rows.h, rows.p());
    own.diagonal().setZero();
    own.diagonal() = -own.rowwise().sum().eval();
  } else if (intercept_gradient.size()) {
    own(0, 0) = rows.h.size() ? rows.h.sum() : double(rows.rows);
  }
  intercepts_.emplace(own, cross,
                      intercept_gradient.size() ? intercept_gradient : Vector::Zero(outputs));
  diagonal_ = (diagonal_ - intercepts_->coupling.colwise().squaredNorm().transpose())
                  .cwiseMax(1e-13 * diagonal_);
  for (Index i = 0; i < n; ++i) {
    if (!in_block(i)) continue;
    Matrix& block = *blocks_[i];
    const auto coupling = intercepts_->coupling.middleCols(i, block.cols());
    block -= coupling.transpose().lazyProduct(coupling);
    block.diagonal() = diagonal_.segment(i, block.cols());
  }
  start_gradient_ = intercepts_->reduced(gradient);
}

// Finds the diagonal and the intercepts' cross terms of terms [first, end), which share a column.
void ResidualModel::weigh(Index first, Index end, Matrix& cross, Buffer<double>& space) {
  constexpr Index kEntries = 256;
  const Line whole = terms_[first].x;
  const Index count = end - first, classes = rows_.softmax ? rows_.outputs : 0;
  const Lines<double> weighted{space.reserve((count + classes) * kEntries), count, kEntries};
  const Lines<double> p{weighted[count], classes, kEntries};
  diagonal_.segment(first, count).setZero();
  const bool block = classes && count > 1 && whole.count > 100 + 8 * count;
  Matrix squared = Matrix::Zero(classes, block ? count : 0);  // the sums of x^2 h p
  for (Index at = 0; at < whole.count; at += kEntries) {
    using Values = Eigen::Map<Eigen::ArrayXd>;
    const Index length = std::min(kEntries, whole.count - at);
    const Eigen::Map<const Eigen::ArrayXd> x(whole.value + at, length);
    const auto gather = [&](const double* from, double* to) {
      if (!whole.index) return void(std::copy_n(from + at, length, to));
      for (Index e = 0; e < length; ++e) to[e] = from[whole.index[at + e]];
    };
    for (Index l = 0; l < classes; ++l) gather(&rows_.p()(0, l), p[l]);
    for (Index i = first; i < end; ++i) {
      const Index k = terms_[i].output;
      Values hx(weighted[i - first], length);
      gather(&rows_.h(0, k), hx.data());
      hx *= x;
      diagonal_[i] += classes ? (hx * x * (1 - Values(p[k], length))).sum() : (hx * x).sum();
      if (!classes) cross(k, i) += hx.sum();
    }
    add_dots<double>(columns_of(cross).slice(first, count), weighted, p, length);
    if (!block) continue;
    for (Index i = 0; i < count; ++i) Values(weighted[i], length) *= x;
    add_dots<double>(columns_of(squared), weighted, p, length);
  }
  if (block) {
    std::fill_n(&blocks_[first], count, Matrix());
    blocks_[first] = Matrix::NullaryExpr(
        count, count, [&](Index a, Index b) { return -squared(terms_[first + a].output, b); });
  }
  for (Index i = first; i < end && classes; ++i) {  // without forming 1 - p, which would cancel
    cross(terms_[i].output, i) = 0;
    cross.col(i) *= -1;
    cross(terms_[i].output, i) = -cross.col(i).sum();
  }
}

inline double ResidualModel::product(Index i, Stretch part, const Vector& at) const {
  const Index k = terms_[i].output;
  const double own = dot(part.x, &at[k * rows_.rows + part.row]);
  if (!rows_.softmax) return own;
  return own - weighted_dot(part.x, &rows_.h(part.row, k), &at[mixed_at_ + part.row]);
}

inline void ResidualModel::move(Index i, Stretch part, double delta, Vector& to) const {
  const Index k = terms_[i].output;
  if (rows_.h.size()) {
    add_weighted(&to[k * rows_.rows + part.row], delta, part.x, &rows_.h(part.row, k));
  } else {
    add_scaled(&to[part.row], delta, part.x);
  }
  if (rows_.softmax)
    add_weighted(&to[mixed_at_ + part.row], delta, part.x, &rows_.p()(part.row, k));
}

void ResidualModel::products(Index first, std::span<double> out, const Vector& at) const {
  const Line x = terms_[first].x;
  const Index count = std::ssize(out);
  if (count == 1 && x.count <= kLongColumn) {
    out[0] = product(first, {x, 0}, at);
  } else {
    Matrix sums = Matrix::Zero(round_up(count, 16), tasks_for(x, count));  // lines of their own
    for_each_stretch(x, sums.cols(), [&](Index task, Stretch part) {
      for (Index a = 0; a < count; ++a) sums(a, task) += product(first + a, part, at);
    });
    for (Index a = 0; a < count; ++a) out[a] = sums.row(a).sum();
  }
  for (Index a = 0; a < count; ++a) {
    out[a] -= dot(&intercepts_->coupling(0, first + a), &at[intercepts_at_], rows_.outputs);
  }
}

void ResidualModel::move(Index first, std::span<const double> deltas, Vector& to) const {
  const Line x = terms_[first].x;
  const Index count = std::ssize(deltas);
  if (count == 1 && x.count <= kLongColumn) {
    move(first, {x, 0}, deltas[0], to);
  } else {
    for_each_stretch(x, tasks_for(x, count), [&](Index, Stretch part) {
      for (Index a = 0; a < count; ++a) {
        if (deltas[a] != 0) move(first + a, part, deltas[a], to);
      }
    });
  }
  for (Index a = 0; a < count; ++a) {
    add_scaled(&to[intercepts_at_], deltas[a], &intercepts_->coupling(0, first + a), rows_.outputs);
  }
}

bool ResidualModel::step_block(Index first, Subproblem& problem, DualityGap& gap) {
  const Matrix& hessian = *blocks_[first];
  const Index count = hessian.cols();
  if (count == 0) return false;
  auto w = problem.w.segment(first, count);
  const auto penalty = problem.penalty.begin() + first;
  Subproblem part{.w = w,
                  .penalty = {penalty, penalty + count},
                  .noise = problem.noise.segment(first, count),
                  .loss = problem.loss,
                  .quadratic = false,
                  .target = problem.target / double(problem.size()),
                  .max_epochs = std::min<Index>(50, terms_[first].x.count / (8 * count)),
                  .rough = false,
                  .exact = false};
  Vector slope(count);
  products(first, {slope.data(), std::size_t(count)}, state);
  slope += start_gradient_.segment(first, count);
  for (Index a = 0; a < count; ++a)
    gap.add(penalty[a], w[a], slope[a], hessian(a, a), part.noise[a]);
  GramModel model(hessian, part.w, slope);
  descend(model, part);
  const Vector deltas = part.w - w;
  if (deltas.isZero(0)) return false;
  move(first, {deltas.data(), std::size_t(count)}, state);
  w = part.w;
  return true;
}

double ResidualModel::value(const Vector& w, const Vector& at) const {
  const auto weighted = at.head(mixed_at_).array();
  double curvature = rows_.h.size() ? (weighted.square() / (flat(rows_.h).array() + 1e-300)).sum()
                                    : weighted.square().sum();
  if (rows_.softmax)
    curvature -= rows_.h.rowwise().sum().dot(at.segment(mixed_at_, rows_.rows).cwiseAbs2());
  curvature -= at.tail(rows_.outputs).squaredNorm();
  return start_gradient_.dot(w - start_) + curvature / 2;
}

}  // namespace lineal
