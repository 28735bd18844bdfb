// Threaded products of matrices that are held in memory.
#pragma once

#include "core/types.hpp"
#include "kernels/products.hpp"

namespace lineal {

inline Lines<double> columns_of(MatrixRef m) { return {m.data(), m.cols(), m.outerStride()}; }
inline Lines<const double> read_columns(const ConstMatrixRef& m) {
  return {m.data(), m.cols(), m.outerStride()};
}

// add_dots, blocked for the caches and shared among threads by blocks of the output.
template <class T>
void add_dots_threaded(Lines<double> c, Lines<const T> a, Lines<const T> b, Index depth,
                       bool upper);

// a' b
Matrix inner_products(const ConstMatrixRef& a, const ConstMatrixRef& b);

// a' a
Matrix inner_products(const ConstMatrixRef& a);

// a b
Matrix multiply(const ConstMatrixRef& a, const ConstMatrixRef& b);

// m(chosen, chosen), which Eigen is slow to gather.
Matrix principal_part(const ConstMatrixRef& m, const Indices& chosen);

// Copies the lower triangle over the upper.
void mirror_lower(MatrixRef m);

}  // namespace lineal
