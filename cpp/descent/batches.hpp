// What every flavour of gradient descent shares: the data, the loss, and an epoch's order of rows.
#pragma once

#include "design/staged_rows.hpp"
#include "loss/loss.hpp"
#include "reduce/row_reader.hpp"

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

// Steps on one row and one output are mostly loop overhead, unless the counts are known.
template <class Count>
constexpr bool kIsOne = std::is_same_v<Count, One>;

template <class Count>
Count count_of([[maybe_unused]] Index count) {
  if constexpr (kIsOne<Count>) {
    return {};
  } else {
    return count;
  }
}

// Loss::derive_row, with a single score kept in a register.
template <class Count>
LINEAL_INLINE double derive_row(const Loss& loss, double* scores, const double* targets) {
  if constexpr (!kIsOne<Count>) return loss.derive_row(scores, targets);
  const Loss::Term term = loss.derive_score(*scores, targets, 0);
  *scores = term.slope;
  return term.loss;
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
  Dataset staged;  // the data as steps read it, after select() or within feed()

  Index count() const { return ceil_div(data.rows.count, size); }
  Selection order() const { return shuffled_.empty() ? data.rows : Selection::of(shuffled_); }

  // Points a pass over `staged` at a batch, and returns its number of rows.
  Index select(Index batch, Pass& pass) const;

  // The order depends on the seed and the number of rows alone.
  void shuffle(std::uint64_t seed);

  // Whether a step should touch single rows, not tiles and every coefficient.
  bool by_rows() const;
  bool has_sparse_rows() const { return data.x->sparse(); }
  bool has_sparse_steps() const { return has_sparse_rows() && by_rows(); }
  bool is_scalar() const { return size == 1 && loss->outputs == 1; }

  // Loads whole batches of the order's rows [first, end) less `shift`, and runs
  // steps(reader, position, count) on each load in turn. A second thread, if there is one, brings
  // later rows into the shared cache: one core cannot keep enough requests in flight to read
  // shuffled rows at full speed.
  void feed(const double* shift, Index first, Index end,
            const std::function<void(const RowReader&, Index, Index)>& steps) const;

  // The weighted loss summed over at most `most` rows spread over the data, and their weight.
  // An empty theta is zero.
  std::pair<double, double> sample_loss(const ConstMatrixRef& theta, Index most) const;

  // The largest weight * (|x|^2 + 1) of a row.
  double largest_row() const;

 private:
  Selection rows_of(Index batch) const;
  void stage(Index first, Index end) const;

  Indices shuffled_;
  std::shared_ptr<StagedRows> stage_;
  mutable Index staged_first_ = 0, staged_end_ = 0;  // positions in the order
};

}  // namespace lineal
