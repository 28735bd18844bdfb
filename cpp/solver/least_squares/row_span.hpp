// Between coefficients and the span of the rows, which are centred if the model has an intercept.
#pragma once

#include "reduce/pass.hpp"
#include "reduce/statistics.hpp"

namespace lineal {

// Each method takes a pass. The rows' weights play no part.
class RowSpan {
 public:
  RowSpan(const Dataset& data, const ColumnStatistics& statistics, bool centred, Index outputs)
      : rest_(double(centred) * statistics.mean),
        pass_({data.x, nullptr, data.rows, nullptr, data.listed_rows},
              centred ? statistics.far_means() : Vector(), outputs) {
    if (pass_.shift().size()) rest_ -= pass_.shift();
  }

  // dual' X diag(factors), for a `dual` of rows x outputs; then the sum of each dual column.
  Matrix combination(const Matrix& dual, const Vector& factors) {
    PassSums sums;
    pass_.run(
        nullptr, nullptr, Pass::kGradient, [&](const Tile& tile) { tile.add_scores(dual); }, sums);
    Matrix& result = sums.gradient;
    for (Index k = 0, cols = rest_.size(); k < result.rows(); ++k) {
      auto w = result.row(k).head(cols).transpose();
      w = (w - result(k, cols) * rest_).cwiseProduct(factors);
    }
    return std::move(result);
  }

  // X w, rows x outputs. The intercepts of `theta` are ignored.
  Matrix scores(const Matrix& theta) {
    const Coefficients w{theta.data(), false, 1, theta.rows()};
    const Vector intercept = -theta.leftCols(rest_.size()).lazyProduct(rest_);
    Matrix result(pass_.data().rows.count, theta.rows());
    PassSums unused;
    pass_.run(
        &w, intercept.data(), Pass::kScores, [&](const Tile& tile) { tile.store_scores(result); },
        unused);
    return result;
  }

 private:
  Vector rest_;  // of the mean, which the pass leaves in
  Pass pass_;
};

}  // namespace lineal
