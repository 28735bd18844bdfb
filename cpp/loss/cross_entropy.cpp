#include "loss/cross_entropy.hpp"

#include "core/parallel.hpp"

namespace lineal {

Vector CrossEntropy::totals(const Dataset& data) const {
  constexpr Index kRows = 512, kCopies = 4;  // separate sums do not wait on each other
  const Index classes = std::max<Index>(outputs, 2), tasks = task_count(4.0 * data.rows.count);
  const Index positive = first_class;
  const bool softmax = is_softmax();
  Matrix by_task(classes, tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    Matrix sums = Matrix::Zero(kCopies, classes);
    double labels[kRows];
    for (Index at = begin; at < end; at += kRows) {
      const Selection rows = data.rows.slice(at, std::min(kRows, end - at));
      data.y->copy(rows, Selection::all(1), nullptr, Block<double>{labels, 1, kRows});
      for (Index i = 0; i < rows.count; ++i) {
        const Index label = Index(labels[i]);
        sums(i % kCopies, softmax ? label : label == positive) += data.weight(rows[i]);
      }
    }
    by_task.col(task) = sums.colwise().sum().transpose();
  });
  return by_task.rowwise().sum();
}

Loss::Constant CrossEntropy::best_constant(const Vector& totals, bool intercept) const {
  const double weight = totals.sum();
  Constant best{Vector::Zero(outputs), weight * std::log(double(totals.size())), weight,
                curvature_bound(), (totals.array() > 0).count() < 2};
  if (!intercept) return best;
  const Vector logs = totals.cwiseMax(1e-30 * weight).array().log();
  if (outputs == 1) {
    best.scores[0] = logs[1] - logs[0];
  } else {
    best.scores = logs.array() - logs.maxCoeff();
  }
  // The floor is the rounding error of data that has one class only.
  best.loss =
      1e-12 * weight +
      totals.unaryExpr([&](double w) { return w > 0 ? w * std::log(weight / w) : 0.0; }).sum();
  return best;
}

}  // namespace lineal
