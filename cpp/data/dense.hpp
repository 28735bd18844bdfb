// Dense sources: one strided array, or a table whose columns are lists of arrays.
#pragma once

#include <memory>

#include "data/dtype.hpp"
#include "data/source.hpp"

namespace lineal {

struct Array {
  const char* data;
  Dtype dtype;
  Index item_size;
  Index rows, cols;
  Index row_bytes, col_bytes;  // strides, of either sign
};

std::shared_ptr<Source> array_source(const Array& array);

// Each column is a sequence of chunks, each an Array of one column.
std::shared_ptr<Source> table_source(std::vector<std::vector<Array>> columns, Index rows);

}  // namespace lineal
