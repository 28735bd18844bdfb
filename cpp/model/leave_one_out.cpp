#include "model/leave_one_out.hpp"

#include "data/pass.hpp"
#include "kernels/vectors.hpp"
#include "linalg/multiply.hpp"
#include "model/objective.hpp"

namespace lineal {

Vector leave_one_out(const Dataset& data, const RidgeFamily& family, Matrix* residuals) {
  const Index cols = data.cols(), targets = data.y->cols, penalties = family.inverse.cols();
  const Index size = family.basis.cols(), results = family.fitted.cols();
  const Vector shift = family.intercept_leverage > 0 ? Profile(*data.x, data).shift : Vector();
  // Outputs beyond the basis only make room in the totals.
  Matrix theta = Matrix::Zero(std::max(size, results), cols + 1);
  theta.topLeftCorner(size, cols) = family.basis.transpose();
  move_origin(theta, shift.size() ? Vector(family.mean.head(cols) - shift) : family.mean.head(cols),
              -1);
  if (residuals) residuals->resize(data.rows.count, results);
  PassSums sums;
  Pass(data, shift, theta.rows())
      .run(
          theta, Pass::kScores,
          [&](const Tile& tile) {
            const Index n = tile.padded();
            const Lines<double> z = tile.scores.slice(0, size);
            Matrix prediction = Matrix::Zero(n, results),
                   leverage = Matrix::Constant(n, penalties, family.intercept_leverage);
            add_combinations<double>(columns_of(prediction), read_columns(family.fitted), 1, z, n);
            Eigen::Map<Eigen::ArrayXd> all(z.data, size * z.stride);
            all = all.square();
            add_combinations<double>(columns_of(leverage), read_columns(family.inverse), 1, z, n);
            for (Index c = 0; c < results; ++c) {
              Doubles total = 0.0;
              for (Index i = 0; i < n; i += kLanes) {
                const Doubles weight = load(tile.weights + i),
                              y = load(tile.targets[c % targets] + i) -
                                  family.mean[cols + c % targets];
                const Doubles residual = (y - load(&prediction(i, c))) /
                                         (1.0 - weight * load(&leverage(i, c / targets)));
                total += weight * residual * residual;
                residual.store_unaligned(&prediction(i, c));
              }
              tile.totals[c] += xsimd::reduce_add(total);
            }
            if (residuals)
              residuals->middleRows(tile.position, tile.rows.count) =
                  prediction.topRows(tile.rows.count);
          },
          sums);
  return sums.totals.head(results);
}

}  // namespace lineal
