#include "solver/active_set.hpp"

#include <Eigen/Jacobi>
#include <numeric>

#include "core/parallel.hpp"
#include "linalg/multiply.hpp"

namespace lineal {
namespace {

// The first `active_` coefficients of `order_` are free to move; the others are held. Column k of
// `rows_` is row k of R for that order, with its entries in their original places.
class ActiveSet {
 public:
  explicit ActiveSet(const NewtonModel& model)
      : model_(model),
        n_(model.w.size()),
        rows_(model.root.transpose()),
        order_(n_),
        w_(model.w),
        sign_(Vector::Zero(n_)) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  NewtonStep minimise() {
    NewtonStep result;
    std::vector<Vector> nulls;
    std::vector<bool> barred(n_);
    for (Index i = 0; i < n_; ++i) {
      if (is_bounded(i) && w_[i] == 0) continue;
      bring_forward(i);
      if (Vector v = model_.resolved ? Vector() : combination(); v.size() && is_noise(v)) {
        if (is_bounded(i)) {
          w_[i] = 0;
        } else {
          nulls.push_back(std::move(v));
        }
        continue;
      }
      sign_[i] = is_bounded(i) ? std::copysign(1.0, w_[i]) : 0;
      ++active_;
    }
    Index entered = -1;
    // A rough step gets the rounds that cost about as much as its factorisation did.
    const Index most_rounds = model_.rough ? 10 + n_ / 25 : 100 + 20 * n_;
    for (Index round = 0; round < most_rounds && !result.finished; ++round) {
      check_interrupt();
      Vector gradient;
      const Vector target = solve(gradient);
      if (const Index blocking = advance_to(target); blocking >= 0) {
        barred[blocking] = blocking == entered;  // or it would come and go for ever
        continue;
      }
      entered = admit(gradient, barred);
      result.finished = entered < 0;
    }
    const Vector d = w_ - model_.w;
    result.decrease = -model_.gradient.dot(d) - multiply(model_.root, d).squaredNorm() / 2;
    for (Index i = 0; i < n_; ++i) {
      result.decrease += model_.penalty[i].l1 * (std::abs(model_.w[i]) - std::abs(w_[i]));
    }
    result.w = w_;
    result.null.resize(n_, Index(nulls.size()));
    for (Index c = 0; const Vector& v : nulls) result.null.col(c++) = v;
    return result;
  }

 private:
  bool is_bounded(Index i) const { return model_.penalty[i].l1 > 0 || model_.penalty[i].positive; }
  double pivot(Index k) const { return rows_(order_[k], k); }
  Index place_of(Index i) const { return std::ranges::find(order_, i) - order_.begin(); }

  // Of places k and k + 1.
  void exchange(Index k) {
    std::swap(order_[k], order_[k + 1]);
    const Index i = order_[k];
    if (rows_(i, k + 1) == 0) return;
    Eigen::JacobiRotation<double> rotation;
    rotation.makeGivens(rows_(i, k), rows_(i, k + 1));
    rows_.applyOnTheRight(k, k + 1, rotation);
    rows_(i, k + 1) = 0;
  }

  // To the first place after the active ones.
  void bring_forward(Index i) {
    for (Index k = place_of(i); k > active_; --k) exchange(k - 1);
  }

  // The coefficient in that place, less the combination of the active ones that is nearest to it.
  Vector combination() const {
    Vector v = Vector::Unit(n_, order_[active_]);
    for (Index k = active_ - 1; k >= 0; --k) v[order_[k]] = -rows_.col(k).dot(v) / pivot(k);
    return v;
  }
  bool is_noise(const Vector& v) const {
    return !(std::abs(pivot(active_)) > model_.rounding.noise(v));
  }

  // The minimum over the active coefficients with their signs fixed, and the gradient there.
  Vector solve(Vector& gradient) const {
    Vector d = w_ - model_.w, z(active_);
    gradient = model_.gradient;
    for (Index k = 0; k < active_; ++k) {
      const Index i = order_[k];
      z[k] = -(gradient[i] + sign_[i] * model_.penalty[i].l1) / pivot(k);
      gradient += z[k] * rows_.col(k);
      d[i] = 0;
    }
    for (Index k = active_; k < n_; ++k) gradient += rows_.col(k).dot(d) * rows_.col(k);
    Vector target = w_;
    for (Index k = active_ - 1; k >= 0; --k) {
      const Index i = order_[k];
      d[i] = (z[k] - rows_.col(k).dot(d)) / pivot(k);
      target[i] = model_.w[i] + d[i];
    }
    return target;
  }

  // Goes as far as the first coefficient that reaches zero, and returns it; -1 if none does.
  Index advance_to(const Vector& target) {
    double length = 1;
    Index blocking = -1;
    for (Index i = 0; i < n_; ++i) {
      if (sign_[i] * target[i] < 0 && w_[i] / (w_[i] - target[i]) <= length) {
        length = w_[i] / (w_[i] - target[i]);
        blocking = i;
      }
    }
    if (blocking < 0) {
      w_ = target;
      return -1;
    }
    w_ += length * (target - w_);
    w_ = (w_.cwiseProduct(sign_).array() < 0).select(0, w_);
    w_[blocking] = sign_[blocking] = 0;
    --active_;
    for (Index k = place_of(blocking); k < active_; ++k) exchange(k);
    return blocking;
  }

  // Frees the held coefficient that pulls hardest, of those whose pull is more than rounding.
  Index admit(const Vector& gradient, const std::vector<bool>& barred) {
    Vector excess = Vector::Zero(n_);
    for (Index k = active_; k < n_; ++k) {
      const Index i = order_[k];
      if (!is_bounded(i) || barred[i]) continue;
      excess[i] = model_.penalty[i].pull(gradient[i]) - model_.penalty[i].l1;
    }
    const Vector& scale = model_.rounding.scale;
    Vector urgency = excess.cwiseProduct(inverse_or_zero(scale));
    for (Index i; urgency.maxCoeff(&i) > kEpsilon * model_.residual; urgency[i] = 0) {
      bring_forward(i);
      if (!model_.resolved) {
        // A dependent column enters only for the penalty's sake. Its step then ends at a zero.
        const Vector v = combination();
        const double sizes = v.cwiseAbs().dot(scale);
        const double noise = is_noise(v) ? model_.rounding.noise(v) : kEpsilon * sizes / 4;
        if (excess[i] <= noise * model_.residual) continue;
        rows_(i, active_) =
            std::copysign(std::max(std::abs(pivot(active_)), kEpsilon * sizes), pivot(active_));
      }
      sign_[i] = -std::copysign(1.0, gradient[i]);
      ++active_;
      return i;
    }
    return -1;
  }

  const NewtonModel& model_;
  const Index n_;
  Matrix rows_;
  Indices order_;
  Index active_ = 0;
  Vector w_, sign_;
};

}  // namespace

NewtonStep minimise_by_active_set(const NewtonModel& model) { return ActiveSet(model).minimise(); }

}  // namespace lineal
