// The C++ core against plain loops, with no Python, for CPUs that are only emulated. See
// .ci/wheels.
#include <cstdio>

#include "core/random.hpp"
#include "design/dense.hpp"
#include "kernels/compensated.hpp"
#include "kernels/exponential.hpp"
#include "kernels/sparse.hpp"
#include "solver/glm.hpp"
#include "solver/regression.hpp"

namespace lineal::tests {

int passed = 0, failed = 0;
Random random(0);

void expect(const char* what, double error, double tolerance) {
  if (error <= tolerance) return void(++passed);
  std::printf("%s: an error of %g\n", what, error);
  ++failed;
}

Matrix noise(Index rows, Index cols) {
  return Matrix::NullaryExpr(rows, cols, [] { return double(float(2 * random.uniform() - 1)); });
}

template <class T>
void products(Index m, Index n, Index depth, double tolerance) {
  using Stored = Eigen::Matrix<T, -1, -1>;
  const Stored a = noise(depth, m).cast<T>(), b = noise(depth, n).cast<T>(),
               by_depth = b.transpose();
  const Matrix expected =
      b.template cast<double>().transpose().lazyProduct(a.template cast<double>());
  Matrix dots = Matrix::Zero(n, m), combinations = dots;
  add_dots<T>({dots.data(), m, n}, {a.data(), m, depth}, {b.data(), n, depth}, depth);
  add_combinations<T>({combinations.data(), m, n}, {a.data(), m, depth}, 1,
                      {by_depth.data(), depth, n}, n);
  expect("add_dots", (dots - expected).norm(), tolerance);
  expect("add_combinations", (combinations - expected).norm(), tolerance);
}

void sparse_products(Index outputs) {
  const std::int32_t index[] = {7, 0, 3, 9, 4};
  const Matrix values = noise(5, 1), w = noise(outputs, 10);
  Vector row = Vector::Zero(10), scores(outputs);
  row(index) = flat(values);
  Matrix outer = Matrix::Zero(outputs, 10);
  sparse_dots({index, values.data(), 5}, w.data(), outputs, scores.data());
  sparse_add_outer({index, values.data(), 5}, scores.data(), outputs, outer.data());
  expect("sparse_dots", (scores - w.lazyProduct(row)).norm(), 1e-14);
  expect("sparse_add_outer", (outer - scores.lazyProduct(row.transpose())).norm(), 1e-14);
}

void elementary(double x) {
  expect("exp", std::abs(exponential(x).get(0) / std::exp(x) - 1), 2 * kEpsilon);
  Compensated<Doubles> sum;
  sum.add_product(Doubles(x), Doubles(0.1));
  expect("two-product", std::abs(sum.low.get(0) - std::fma(x, 0.1, -(x * 0.1))), 0);
}

// Fits, and checks the optimality conditions.
void fit(Index rows, Index cols, Index classes, double l1) {
  Matrix x = noise(rows, cols).cwiseMax(cols % 2 ? 0.7 : -1), y = x.col(0) + noise(rows, 1);
  if (classes) y = y.unaryExpr([&](double v) { return double(Index(2 * v + 8) % classes); });
  const auto view = [](const Matrix& m) {
    return array_source({reinterpret_cast<const char*>(m.data()), Dtype::f64, 8, m.rows(), m.cols(),
                         8, 8 * m.rows()});
  };
  const Dataset data{view(x), view(y), Selection::all(rows)};
  const PenaltySpec penalty{l1, 1, {}};
  const Options options{.tol = 1e-13};
  const Matrix theta =
      (!classes ? Regression(data, {}, options).solve(penalty)
                : Glm(data, classes == 2 ? sigmoid_loss(1, 1) : softmax_loss(classes), options)
                      .solve(penalty))
          .theta;
  Matrix r =
      x.lazyProduct(theta.leftCols(cols).transpose()).rowwise() + theta.col(cols).transpose();
  if (classes == 2) r = 1 / (1 + (-r).array().exp());
  if (classes <= 2) r -= y;
  for (Index i = 0; i < rows && classes > 2; ++i) {
    r.row(i) = r.row(i).array().exp() / r.row(i).array().exp().sum();
    r(i, Index(y(i, 0))) -= 1;
  }
  double worst = r.colwise().sum().norm();
  for (Index j = 0; j < cols; ++j) {
    for (Index k = 0; k < r.cols(); ++k) {
      const double w = theta(k, j), slope = x.col(j).dot(r.col(k)) + w;
      worst =
          std::max(worst, w == 0 ? std::abs(slope) - l1 : std::abs(slope + std::copysign(l1, w)));
    }
  }
  expect("optimality", worst / rows, 1e-6);
}

}  // namespace lineal::tests

int main() {
  using namespace lineal::tests;
  const lineal::Session session(3);
  for (int m = 1; m < 12; ++m) {
    for (int n : {1, 3, 8, 13, 37, 150}) {
      products<double>(m, n, 1 + (5 * m + n) % 70, 1e-12);
      products<float>(m, n, 1 + (5 * m + n) % 70, 1e-4);
    }
  }
  for (int outputs = 1; outputs < 60; ++outputs) sparse_products(outputs);
  for (double x = 0; x > -700; x = 1.1 * x - 0.01) elementary(x);
  for (int classes : {0, 2, 3}) {
    for (double l1 : {0, 2}) {
      fit(3000, 20, classes, l1);
      fit(2000, 61, classes, l1);
      fit(60, 400, classes, l1);
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed > 0;
}
