// The user's matrix, read where it lies. Every layout and dtype ends here: code above sees tiles.
#pragma once

#include <optional>

#include "core/index.hpp"
#include "design/dtype.hpp"
#include "kernels/prefetch.hpp"
#include "kernels/vectors.hpp"

namespace lineal {

class PolynomialSource;
class SparseSource;

// Element (i, j) is data[i * row_stride + j * col_stride]; one of the strides is 1.
template <class T>
struct Block {
  T* data;
  Index row_stride, col_stride;

  T& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  Block from(Index i, Index j) const { return {&(*this)(i, j), row_stride, col_stride}; }
};

class Source {
 public:
  virtual ~Source() = default;

  Index rows = 0, cols = 0;
  bool by_columns = false;  // neighbours in a column are neighbours in memory
  bool single = false;      // stored as float32

  // The relative error that rounding to its own dtype may have left in a column's values.
  virtual double roundoff(Index /*column*/) const {
    return roundoff_of(single ? Dtype::f32 : Dtype::f64);
  }

  // out(i, j) = x(rows[i], cols[j]) - shift[cols[j]]; `shift` may be null.
  virtual void copy(Selection rows, Selection cols, const double* shift,
                    Block<double> out) const = 0;
  virtual void copy(Selection rows, Selection cols, const double* shift,
                    Block<float> out) const = 0;

  // The whole matrix, if it already is a block of that type.
  virtual std::optional<Block<const double>> view(double) const { return {}; }
  virtual std::optional<Block<const float>> view(float) const { return {}; }

  // Where a range of rows of one column starts, if it already is contiguous numbers of `dtype`.
  virtual const void* column_at(Selection /*rows*/, Index /*column*/, Dtype) const {
    return nullptr;
  }

  // Fills a line for each of `chosen`, if every row already is contiguous doubles.
  virtual bool point_at(Selection chosen, Line* lines) const {
    const auto block = by_columns ? std::nullopt : view(double{});
    for (Index i = 0; block && i < chosen.count; ++i)
      lines[i] = {nullptr, &(*block)(chosen[i], 0), cols};
    return block.has_value();
  }

  // Lists the memory that holds `rows`, in a range of columns or more.
  virtual void locate(Selection /*rows*/, Selection /*cols*/, Prefetcher&) const {}

  virtual const SparseSource* sparse() const { return nullptr; }
  virtual const PolynomialSource* polynomial() const { return nullptr; }

  // How many numbers a pass reads.
  virtual double entries() const { return double(rows) * double(cols); }
};

// Serves both precisions from one `Derived::copy_as<T>`.
template <class Derived>
class SourceOf : public Source {
 public:
  void copy(Selection rows, Selection cols, const double* shift, Block<double> out) const final {
    static_cast<const Derived*>(this)->copy_as(rows, cols, shift, out);
  }
  void copy(Selection rows, Selection cols, const double* shift, Block<float> out) const final {
    static_cast<const Derived*>(this)->copy_as(rows, cols, shift, out);
  }
};

}  // namespace lineal
