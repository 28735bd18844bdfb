#include "linalg/triangular.hpp"

#include <cmath>

#include "core/errors.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "kernels/vectors.hpp"
#include "linalg/multiply.hpp"

namespace lineal {
namespace {

// b = R'^-1 b over rows [first, last), eight rows at a time so that most work is in add_dots.
void substitute_forward(const Matrix& r, const Vector& inverse_pivot, Index first, Index last,
                        Lines<double> b) {
  constexpr Index kRows = 8, kColumns = 24;
  for (Index c0 = 0; c0 < b.count; c0 += kColumns) {
    const Index n = std::min(kColumns, b.count - c0);
    for (Index i0 = first; i0 < last; i0 += kRows) {
      const Index m = std::min(kRows, last - i0);
      double known[kColumns * kRows];
      std::fill_n(known, n * kRows, 0.0);
      add_dots<double>({known, n, kRows}, {b[c0] + first, n, b.stride},
                       {&r(first, i0), m, r.rows()}, i0 - first);
      for (Index i = 0; i < m; ++i) {
        const double* column = &r(i0, i0 + i);
        for (Index c = 0; c < n; ++c) {
          double* x = b[c0 + c] + i0;
          double value = x[i] - known[c * kRows + i];
          for (Index k = 0; k < i; ++k) value -= column[k] * x[k];
          x[i] = value * inverse_pivot[i0 + i];
        }
      }
    }
  }
}

}  // namespace

Cholesky::Cholesky(Matrix a, double smallest_pivot) : r_(std::move(a)) {
  const Index n = r_.rows();
  scale_ = r_.diagonal().cwiseMax(0).cwiseSqrt();
  inverse_scale_ = inverse_or_zero(scale_);
  inverse_pivot_.resize(n);
  for (Index j = 0; j < n; ++j) {
    r_.col(j).head(j + 1).array() *= inverse_scale_.head(j + 1).array() * inverse_scale_[j];
  }
  const Index block = n > 600 ? 128 : 32;
  Matrix panel, negated;
  for (Index first = 0; first < n; first += block) {
    const Index last = std::min(n, first + block), rest = n - last;
    for (Index j = first; j < last; ++j) {
      const double* column = &r_(first, j);
      const double pivot = r_(j, j) - dot(column, column, j - first);
      const bool kept = pivot > smallest_pivot;
      if (!kept && scale_[j] > 0) dependent_.push_back(j);
      r_(j, j) = kept ? std::sqrt(pivot) : 0;
      inverse_pivot_[j] = kept ? 1 / r_(j, j) : 0;
      for (Index k = j + 1; k < last; ++k) {
        r_(j, k) = (r_(j, k) - dot(column, &r_(first, k), j - first)) * inverse_pivot_[j];
      }
    }
    if (rest == 0) break;
    panel.resize(block, rest);
    negated.resize(block, rest);
    parallel_segments(rest, double(block * block) / 6, [&](Index begin, Index length) {
      substitute_forward(r_, inverse_pivot_, first, last, {&r_(0, last + begin), length, n});
      panel.middleCols(begin, length) = r_.block(first, last + begin, block, length);
      negated.middleCols(begin, length) = -panel.middleCols(begin, length);
    });
    // In these 96-column strips the upper triangle, with a little below it, is a rectangle.
    constexpr Index kStrip = 96;
    const auto strip = [&](Index s) {
      const Index j = (ceil_div(rest, kStrip) - 1 - s) * kStrip, width = std::min(kStrip, rest - j);
      check_interrupt();
      for (Index part = 0; part < width; part += 24) {
        const Index m = std::min<Index>(24, width - part);
        add_dots<double>({&r_(last, last + j + part), m, n}, {&negated(0, j + part), m, block},
                         {panel.data(), j + part + m, block}, block);
      }
    };
    if (task_count(double(rest) * rest * block / 16) > 1) {
      parallel_for(ceil_div(rest, kStrip), strip);
    } else {
      for (Index s = 0; s < ceil_div(rest, kStrip); ++s) strip(s);
    }
  }
}

Cholesky Cholesky::from_root(Matrix root) {
  Cholesky result;
  result.scale_ = root.colwise().norm();
  result.inverse_scale_ = inverse_or_zero(result.scale_);
  result.r_ = root * result.inverse_scale_.asDiagonal();
  result.inverse_pivot_.resize(root.cols());
  for (Index j = 0; j < root.cols(); ++j) {
    const bool kept = std::abs(result.r_(j, j)) > kEpsilon;
    result.inverse_pivot_[j] = kept ? 1 / result.r_(j, j) : 0;
    if (!kept && result.scale_[j] > 0) result.dependent_.push_back(j);
  }
  return result;
}

Cholesky Cholesky::regularised(const Matrix& a, double jitter) {
  for (; jitter < 1e3; jitter *= 100) {
    Matrix shifted = a;
    shifted.diagonal() *= 1 + jitter;
    Cholesky result(std::move(shifted), jitter / 4 / (1 + jitter));
    if (result.dependent().empty()) return result;
  }
  throw NonFinite();
}

void Cholesky::forward(MatrixRef b) const {
  parallel_segments(b.cols(), r_.size() / 8.0, [&](Index begin, Index length) {
    substitute_forward(r_, inverse_pivot_, 0, r_.rows(), columns_of(b).slice(begin, length));
  });
}

void Cholesky::backward(MatrixRef b) const {
  constexpr Index kRows = 8;
  const Index n = r_.rows();
  parallel_segments(b.cols(), r_.size() / 8.0, [&](Index begin, Index length) {
    Matrix negated(kRows, length);
    for (Index last = n; last > 0; last -= kRows) {
      const Index first = std::max<Index>(0, last - kRows);
      for (Index c = 0; c < length; ++c) {
        double* x = &b(0, begin + c);
        for (Index j = last - 1; j >= first; --j) {
          x[j] *= inverse_pivot_[j];
          for (Index i = first; i < j; ++i) x[i] -= x[j] * r_(i, j);
          negated(j - first, c) = -x[j];
        }
      }
      add_combinations<double>(columns_of(b).slice(begin, length), read_columns(negated), 1,
                               {&r_(0, first), last - first, n}, first);
    }
  });
}

void Cholesky::solve_in_place(MatrixRef b) const {
  b.array().colwise() *= inverse_scale_.array();
  forward(b);
  backward(b);
  b.array().colwise() *= inverse_scale_.array();
}

Matrix Cholesky::solve_root(Matrix b) const {
  backward(b);
  return inverse_scale_.asDiagonal() * b;
}

Matrix Cholesky::solve_transposed_root(Matrix b) const {
  b.array().colwise() *= inverse_scale_.array();
  forward(b);
  return b;
}

Matrix Cholesky::root() const {
  Matrix root = r_.triangularView<Eigen::Upper>();
  root.array().rowwise() *= scale_.transpose().array();
  return root;
}

Index Cholesky::rank() const { return (inverse_pivot_.array() != 0).count(); }

double Cholesky::smallest_eigenvalue() const {
  Random random(1);
  Matrix v = Matrix::NullaryExpr(r_.rows(), 1, [&] { return random.uniform() - 0.5; });
  double growth = v.norm();
  for (int round = 0; round < 3 && growth > 0; ++round) {  // inverse iteration
    v /= growth;
    forward(v);
    backward(v);
    growth = v.norm();
  }
  if (!std::isfinite(growth)) return 0;
  return growth > 1 ? 1 / growth : 1;
}

// Householder reflections of [r; rows], applied a panel at a time in compact WY form.
void absorb_rows(MatrixRef r, MatrixRef rows) {
  constexpr Index kPanel = 12;
  // A reflection of mere rounding error leaves smaller errors in the next columns, and so on down
  // to underflow. So a remainder below this share of its column's squares is dropped.
  constexpr double kNegligible = 1e-40;
  const Index n = r.cols(), pivots = r.rows(), depth = rows.rows();
  if (depth == 0) return;
  for (Index first = 0; first < pivots; first += kPanel) {
    check_interrupt();
    const Index last = std::min(pivots, first + kPanel), width = last - first;
    double tau[kPanel] = {}, overlap[kPanel * kPanel] = {};
    for (Index j = first; j < last; ++j) {
      double* v = &rows(0, j);
      const double tail = dot(v, v, depth), head = r(j, j);
      if (tail < std::numeric_limits<double>::min() + kNegligible * dot(&r(0, j), &r(0, j), j)) {
        rows.col(j).setZero();
        continue;
      }
      const double norm = -std::copysign(std::sqrt(head * head + tail), head);
      rows.col(j) *= 1 / (head - norm);
      const double t = tau[j - first] = (norm - head) / norm;
      r(j, j) = norm;
      for (Index k = j + 1; k < last; ++k) {
        const double s = t * (r(j, k) + dot(v, &rows(0, k), depth));
        r(j, k) -= s;
        add_scaled(&rows(0, k), -s, v, depth);
      }
    }
    if (last == n) break;
    const Lines<const double> v = columns_of(rows).slice(first, width);
    add_dots<double>({overlap, width, kPanel}, v, v, depth);
    parallel_segments(n - last, double(depth * width) / 3, [&](Index begin, Index length) {
      constexpr Index kColumns = 12;
      for (Index k0 = last + begin; k0 < last + begin + length; k0 += kColumns) {
        const Index m = std::min(kColumns, last + begin + length - k0);
        const Lines<double> targets = columns_of(rows).slice(k0, m);
        double s[kColumns * kPanel] = {};
        add_dots<double>({s, m, kPanel}, targets, v, depth);
        for (Index j = 0; j < width; ++j) {
          for (Index k = 0; k < m; ++k) {
            double value = s[k * kPanel + j] + r(first + j, k0 + k);
            for (Index i = 0; i < j; ++i) value += overlap[j * kPanel + i] * s[k * kPanel + i];
            r(first + j, k0 + k) += s[k * kPanel + j] = -tau[j] * value;
          }
        }
        add_combinations<double>(targets, {s, m, kPanel}, 1, v, depth);
      }
    });
  }
}

void remove_column(Matrix& r, Index size, Index j) {
  Vector cosine(size), sine(size);
  for (Index k = j; k + 1 < size; ++k) {
    double* column = &r(0, k);
    std::copy_n(&r(0, k + 1), k + 2, column);
    double carried = column[j];
    for (Index i = j; i < k; ++i) {
      const double below = column[i + 1];
      column[i] = cosine[i] * carried + sine[i] * below;
      carried = cosine[i] * below - sine[i] * carried;
    }
    column[k] = std::hypot(carried, column[k + 1]);
    cosine[k] = carried / column[k];
    sine[k] = column[k + 1] / column[k];
    column[k + 1] = 0;
  }
}

}  // namespace lineal
