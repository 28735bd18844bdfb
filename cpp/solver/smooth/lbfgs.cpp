#include "solver/smooth/lbfgs.hpp"

#include "kernels/products.hpp"
#include "solver/long_vectors.hpp"

namespace lineal {
namespace {
constexpr Index kStretch = 2048;  // stays in the first-level cache
}

Lbfgs::Lbfgs(Index size, Index memory)
    : size_(size),
      memory_(memory),
      steps_(size * memory),
      changes_(size * memory),
      step_by_change_(memory, memory),
      step_by_gradient_(Vector::Zero(memory)) {}

Vector Lbfgs::products(const Buffer<double>& stored, const Matrix& v) const {
  const Index count = Index(order_.size());
  return sum_segments(size_, double(count), Vector(Vector::Zero(memory_)), [&](Index at, Index n) {
    Vector sum = Vector::Zero(memory_);
    for (Index i = at; i < at + n; i += kStretch) {
      add_dots<double>({sum.data(), 1, 0}, {v.data() + i, 1, 0}, {&stored[i], count, size_},
                       std::min(kStretch, at + n - i));
    }
    return sum;
  });
}

void Lbfgs::accumulate(const Buffer<double>& stored, const Vector& factors, double scale,
                       const Matrix& from, Matrix& to) const {
  const Index count = Index(order_.size());
  to.resize(from.rows(), from.cols());
  parallel_segments(size_, count + 1.0, [&](Index at, Index n) {
    for (Index i = at; i < at + n; i += kStretch) {
      const Index length = std::min(kStretch, at + n - i);
      flat(to).segment(i, length) = scale * flat(from).segment(i, length);
      add_combinations<double>({to.data() + i, 1, 0}, {factors.data(), 1, 0}, 1,
                               {&stored[i], count, size_}, length);
    }
  });
}

void Lbfgs::record(const Matrix& direction, double length, const Matrix& before,
                   const Matrix& after) {
  Index slot = Index(order_.size());
  if (slot == memory_) {
    slot = order_.front();
    order_.erase(order_.begin());
  }
  order_.push_back(slot);
  Eigen::Map<Vector> step(&steps_[slot * size_], size_), change(&changes_[slot * size_], size_);
  const double curvature = sum_segments(size_, 3, 0.0, [&](Index at, Index n) {
    double sum = 0;
    for (Index i = at; i < at + n; i += kStretch) {
      const Index m = std::min(kStretch, at + n - i);
      step.segment(i, m) = length * flat(direction).segment(i, m);
      change.segment(i, m) = flat(after).segment(i, m) - flat(before).segment(i, m);
      sum += step.segment(i, m).dot(change.segment(i, m));
    }
    return sum;
  });
  if (!(curvature > 0)) return clear();  // only rounding does this to a convex function
  const Vector now = products(steps_, after);
  step_by_change_.col(slot) = now - step_by_gradient_;
  step_by_change_(slot, slot) = curvature;
  step_by_gradient_ = now;
}

void Lbfgs::apply(const Preconditioner& preconditioner, const Matrix& gradient, Matrix& direction) {
  if (order_.empty()) return preconditioner.apply(gradient, direction);
  const Index count = Index(order_.size()), newest = order_.back();
  scale_ = 1;
  if (preconditioner.plan.structure != Structure::kFull) {
    scratch_ =
        Eigen::Map<const Matrix>(&changes_[newest * size_], gradient.rows(), gradient.cols());
    preconditioner.apply(scratch_, direction);
    scale_ = step_by_change_(newest, newest) / inner(scratch_, direction);
  }
  Vector first = Vector::Zero(memory_), second = first;
  for (Index a = count - 1; a >= 0; --a) {
    const Index i = order_[a];
    double product = step_by_gradient_[i];
    for (Index b = a + 1; b < count; ++b)
      product -= first[order_[b]] * step_by_change_(i, order_[b]);
    first[i] = product / step_by_change_(i, i);
  }
  accumulate(changes_, -first, 1, gradient, scratch_);
  preconditioner.apply(scratch_, direction);
  const Vector change_by_direction = scale_ * products(changes_, direction);
  for (Index a = 0; a < count; ++a) {
    const Index i = order_[a];
    double product = change_by_direction[i];
    for (Index b = 0; b < a; ++b) product += second[order_[b]] * step_by_change_(order_[b], i);
    second[i] = first[i] - product / step_by_change_(i, i);
  }
  accumulate(steps_, second, scale_, direction, direction);
}

}  // namespace lineal
