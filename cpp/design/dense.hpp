// Dense sources: one strided array, or a table whose columns are lists of arrays.
#pragma once

#include <memory>

#include "core/types.hpp"
#include "design/dtype.hpp"
#include "design/source.hpp"

namespace lineal {

struct Array {
  const char* data;
  Dtype dtype;
  Index item_size;
  Index rows, cols;
  Index row_bytes, col_bytes;  // strides, of either sign
};

std::shared_ptr<Source> array_source(const Array& array);

// Of a matrix that the caller keeps alive, or of its transpose.
inline std::shared_ptr<Source> matrix_source(const ConstMatrixRef& m, bool transposed = false) {
  const char* const data = reinterpret_cast<const char*>(m.data());
  const Index stride = 8 * m.outerStride();
  return array_source(transposed ? Array{data, Dtype::f64, 8, m.cols(), m.rows(), stride, 8}
                                 : Array{data, Dtype::f64, 8, m.rows(), m.cols(), 8, stride});
}

// Each column is a sequence of chunks, each an Array of one column.
std::shared_ptr<Source> table_source(std::vector<std::vector<Array>> columns, Index rows);

}  // namespace lineal
