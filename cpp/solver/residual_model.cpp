#include "solver/residual_model.hpp"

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

}  // namespace

ResidualModel::ResidualModel(std::vector<Term> terms, const RowCurvature& rows, const Vector& w,
                             const Vector& gradient, const Vector& intercept_gradient)
    : terms_(std::move(terms)),
      rows_(rows),
      mixed_at_(rows.rows * rows.outputs),
      intercepts_at_(mixed_at_ + (rows.p.size() ? rows.rows : 0)),
      start_(w),
      diagonal_(w.size()) {
  const Index n = w.size(), outputs = rows.outputs;
  const bool softmax = rows.p.size() > 0;
  state.setZero(intercepts_at_ + outputs);
  for (const Term& term : terms_)
    epoch_cycles += 60 + term.x.count * (term.x.index ? 5 : 0.8) * (1 + softmax);

  Matrix cross = Matrix::Zero(outputs, n);
  const Index pieces = n && terms_[0].squares < 0 && task_count(epoch_cycles * outputs) > 1
                           ? std::min<Index>(n, 64)
                           : 1;
  parallel_ranges(n, pieces, [&](Index, Index begin, Index end) {
    Buffer<double> space;
    for (Index i = begin; i < end; ++i) {
      const auto [x, k, sum, squares] = terms_[i];
      if (squares >= 0) {
        cross(k, i) = sum;
        diagonal_[i] = squares;
        continue;
      }
      Line weighted = x;
      if (rows.h.size()) {
        double* values = space.reserve(x.count);
        const double* h = &rows.h(0, k);
        Index e = 0;
        x.for_each([&](Index row, double value) { values[e++] = value * h[row]; });
        weighted.value = values;
      }
      if (!softmax) {
        cross(k, i) = Eigen::Map<const Vector>(weighted.value, x.count).sum();
        diagonal_[i] = dot(weighted.value, x.value, x.count);
        continue;
      }
      for (Index l = 0; l < outputs; ++l) cross(l, i) = l == k ? 0 : -dot(weighted, &rows.p(0, l));
      cross(k, i) = -cross.col(i).sum();
      diagonal_[i] = 0;
      for (Index e = 0; e < x.count; ++e) {
        diagonal_[i] += weighted.value[e] * x.value[e] * (1 - rows.p(x.index ? x.index[e] : e, k));
      }
    }
  });
  Matrix own = Matrix::Zero(outputs, outputs);
  if (intercept_gradient.size() && softmax) {
    own = -inner_products(rows.h, rows.p);
    own.diagonal().setZero();
    own.diagonal() = -own.rowwise().sum().eval();
  } else if (intercept_gradient.size()) {
    own(0, 0) = rows.h.size() ? rows.h.sum() : double(rows.rows);
  }
  intercepts_.emplace(own, cross,
                      intercept_gradient.size() ? intercept_gradient : Vector::Zero(outputs));
  diagonal_ = (diagonal_ - intercepts_->coupling.colwise().squaredNorm().transpose())
                  .cwiseMax(1e-13 * diagonal_);
  start_gradient_ = intercepts_->reduced(gradient);
}

double ResidualModel::product(Index i, const Vector& at) const {
  const Line x = terms_[i].x;
  const Index k = terms_[i].output;
  double result = dot(x, &at[k * rows_.rows]);
  if (rows_.p.size()) result -= weighted_dot(x, &rows_.h(0, k), &at[mixed_at_]);
  return result - dot(intercepts_->coupling.col(i).data(), &at[intercepts_at_], rows_.outputs);
}

void ResidualModel::move(Index i, double delta, Vector& to) const {
  const Line x = terms_[i].x;
  const Index k = terms_[i].output;
  if (rows_.h.size()) {
    add_weighted(&to[k * rows_.rows], delta, x, &rows_.h(0, k));
  } else {
    add_scaled(to.data(), delta, x);
  }
  if (rows_.p.size()) add_weighted(&to[mixed_at_], delta, x, &rows_.p(0, k));
  add_scaled(&to[intercepts_at_], delta, intercepts_->coupling.col(i).data(), rows_.outputs);
}

double ResidualModel::value(const Vector& w, const Vector& at) const {
  const auto weighted = at.head(mixed_at_).array();
  double curvature = rows_.h.size() ? (weighted.square() / (flat(rows_.h).array() + 1e-300)).sum()
                                    : weighted.square().sum();
  if (rows_.p.size())
    curvature -= rows_.h.rowwise().sum().dot(at.segment(mixed_at_, rows_.rows).cwiseAbs2());
  curvature -= at.tail(rows_.outputs).squaredNorm();
  return start_gradient_.dot(w - start_) + curvature / 2;
}

Matrix ResidualModel::hessian() const {
  const Index n = start_.size();
  Matrix result(n, n);
  const Index tasks = task_count(n * epoch_cycles / 4);
  parallel_for(tasks, [&](Index task) {
    Vector unit(state.size());
    for (Index j = task; j < n; j += tasks) {
      check_interrupt();
      unit.setZero();
      move(j, 1, unit);
      for (Index i = j + 1; i < n; ++i) result(i, j) = product(i, unit);
      result(j, j) = diagonal_[j];
    }
  });
  mirror_lower(result);
  return result;
}

}  // namespace lineal
