// The rows that a fit sees, and what a glance at a few of them tells.
#pragma once

#include <memory>

#include "core/types.hpp"
#include "design/source.hpp"

namespace lineal {

struct Dataset {
  std::shared_ptr<const Source> x, y;  // y holds targets or class numbers, and may be null
  Selection rows;
  const double* weights = nullptr;  // one for each row of x; null is all ones
  std::shared_ptr<const Indices> listed_rows{};

  Index cols() const { return x->cols; }
  Selection all_columns() const { return Selection::all(x->cols); }
  double weight(Index row) const { return weights ? weights[row] : 1.0; }
  double total_weight() const;
  bool is_whole() const { return rows.is_range() && rows.count == x->rows; }
  double entries_per_row() const { return x->entries() / double(x->rows); }
  Dataset with_rows(Indices list) const;

  // Rows spread over these. A cache line of a column holds several, which a large sample takes.
  Dataset sample(Index count) const;

  // For rows that will be read many times: a few rows of column-major data are copied.
  Dataset staged() const;
};

// Read from a handful of rows of positive weight.
struct Profile {
  // Medians are values of the data: subtracting one keeps integers exact, makes a constant column
  // exactly zero, and leaves a mostly zero column alone.
  Vector median;

  // The medians of columns that lie so far from zero that sums over them would cancel; zero for the
  // other columns, and empty if there are none.
  Vector shift;

  Vector range;  // of each dense column among those rows

  // Whether a column varies, but by amounts whose squares are zero: its index, or -1.
  Index underflowing = -1;

  double nonzeros = 0;  // per row, once the medians are subtracted

  Profile(const Source& source, const Dataset& data);
};

inline const double* data_or_null(const Vector& v) { return v.size() ? v.data() : nullptr; }

// The selected rows and columns as doubles, less `shift`.
Matrix gather(const Source& source, Selection rows, Selection cols, const double* shift = nullptr);

// In how many of the rows each column is stored.
Vector stored_counts(const Dataset& data);

// The first NaN or infinity, or else the entry of largest magnitude.
struct Entry {
  Index row = 0, column = 0;
  double value = 0;
};
Entry worst_entry(const Source& source);

}  // namespace lineal
