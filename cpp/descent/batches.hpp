// What every flavour of gradient descent shares: the data, the loss, and an epoch's order of rows.
#pragma once

#include "data/row_reader.hpp"
#include "model/loss.hpp"

namespace lineal {

// body(at, column) for each entry of an outputs x columns matrix, in a loop that vectorises.
template <class Body>
LINEAL_INLINE void for_each_parameter(Index outputs, Index cols, Body&& body) {
  if (outputs == 1) {
    for (Index j = 0; j < cols; ++j) body(j, j);
    return;
  }
  for (Index j = 0; j < cols; ++j) {
    for (Index k = 0; k < outputs; ++k) body(j * outputs + k, j);
  }
}

// A count that the compiler knows. Steps on one row and one output are otherwise mostly loop
// overhead.
using One = std::integral_constant<Index, 1>;

template <class Count>
Count count_of([[maybe_unused]] Index count) {
  if constexpr (std::is_same_v<Count, One>) {
    return {};
  } else {
    return count;
  }
}

class Batches {
 public:
  // The objective's loss is `scale` times the mean of the weighted `loss`.
  Batches(Dataset data, std::shared_ptr<const Loss> loss, bool intercept, Index size, double scale);

  const Dataset data;
  const std::shared_ptr<const Loss> loss;
  const bool intercept;
  const Index size;
  const double scale;

  Index count() const { return ceil_div(data.rows.count, size); }
  Selection order() const { return shuffled_.empty() ? data.rows : Selection::of(shuffled_); }
  Selection operator[](Index batch) const;

  // The order depends on the seed and the number of rows alone.
  void shuffle(std::uint64_t seed);

  // Whether a step should touch single rows, not tiles and every coefficient.
  bool by_rows() const;
  bool is_scalar() const { return size == 1 && loss->outputs == 1; }

  // Loads whole batches of the order's rows [first, end), and runs steps(position, count) on each
  // load in turn. A second thread, if there is one, brings later rows into the shared cache: one
  // core cannot keep enough requests in flight to read shuffled rows at full speed.
  void feed(RowReader& reader, Index first, Index end,
            const std::function<void(Index, Index)>& steps) const;

  // The weighted loss summed over at most `most` rows spread over the data, and their weight.
  // An empty theta is zero.
  std::pair<double, double> sample_loss(const Matrix& theta, Index most) const;

  // The largest weight * (|x|^2 + 1) of a row.
  double largest_row() const;

 private:
  Indices shuffled_;
};

}  // namespace lineal
