#include "linalg/multiply.hpp"

#include "core/parallel.hpp"

namespace lineal {

template <class T>
void add_dots_threaded(Lines<double> c, Lines<const T> a, Lines<const T> b, Index depth,
                       bool upper) {
  constexpr Index kBlockA = 48, kBlockB = 192, kDepth = 4096 / sizeof(T);
  const Index across = ceil_div(b.count, kBlockB), blocks = ceil_div(a.count, kBlockA) * across;
  const auto block = [&](Index number) {
    const Index i = number / across * kBlockA, m = std::min(kBlockA, a.count - i);
    const Index start = number % across * kBlockB, end = std::min(start + kBlockB, b.count);
    const Index j = upper ? std::max(start, i) : start;
    if (j >= end) return;
    for (Index k = 0; k < depth; k += kDepth) {
      check_interrupt();
      add_dots<T>({c[i] + j, m, c.stride}, {a[i] + k, m, a.stride}, {b[j] + k, end - j, b.stride},
                  std::min(kDepth, depth - k), {.upper = upper && i == j});
    }
  };
  if (task_count(double(a.count) * b.count * depth / 8) > 1) return parallel_for(blocks, block);
  for (Index number = 0; number < blocks; ++number) block(number);
}

template void add_dots_threaded(Lines<double>, Lines<const float>, Lines<const float>, Index, bool);
template void add_dots_threaded(Lines<double>, Lines<const double>, Lines<const double>, Index,
                                bool);

Matrix inner_products(const ConstMatrixRef& a, const ConstMatrixRef& b) {
  Matrix c = Matrix::Zero(a.cols(), b.cols());
  add_dots_threaded(columns_of(c), read_columns(b), read_columns(a), a.rows(), false);
  return c;
}

Matrix inner_products(const ConstMatrixRef& a) {
  Matrix c = Matrix::Zero(a.cols(), a.cols());
  add_dots_threaded(columns_of(c), read_columns(a), read_columns(a), a.rows(), true);
  mirror_lower(c);
  return c;
}

Matrix multiply(const ConstMatrixRef& a, const ConstMatrixRef& b) {
  constexpr Index kRows = 192, kDepth = 96;
  Matrix c = Matrix::Zero(a.rows(), b.cols());
  parallel_segments(a.rows(), a.cols() * (0.5 + b.cols() / 8.0), [&](Index begin, Index length) {
    for (Index k = 0; k < a.cols(); k += kDepth) {
      for (Index i = begin; i < begin + length; i += kRows) {
        check_interrupt();
        add_combinations<double>(
            {c.data() + i, c.cols(), c.rows()}, {b.data() + k, b.cols(), b.outerStride()}, 1,
            {a.data() + k * a.outerStride() + i, std::min(kDepth, a.cols() - k), a.outerStride()},
            std::min(kRows, begin + length - i));
      }
    }
  });
  return c;
}

Matrix principal_part(const ConstMatrixRef& m, const Indices& chosen) {
  Matrix part(chosen.size(), chosen.size());
  double* to = part.data();
  for (Index j : chosen) {
    const double* column = m.col(j).data();
    for (Index i : chosen) *to++ = column[i];
  }
  return part;
}

void mirror_lower(MatrixRef m) {
  constexpr Index kBlock = 32;
  for (Index first = 0; first < m.rows(); first += kBlock) {
    for (Index j = first + 1; j < m.rows(); ++j) {
      for (Index i = first; i < std::min(j, first + kBlock); ++i) m(i, j) = m(j, i);
    }
  }
}

}  // namespace lineal
