// The Hessian of a ResidualModel, for when coordinate descent on the data is slow to finish.
#include <numeric>

#include "core/memory.hpp"
#include "linalg/multiply.hpp"
#include "solver/composite/residual_model.hpp"

namespace lineal {

double ResidualModel::epochs_of_sparse_hessian() const {
  double entries = 0, distinct = 0;
  const Index n = start_.size();
  for (Index i = 0; i < n; ++i) {
    entries += double(terms_[i].x.count);
    if (starts_column(i)) distinct += double(terms_[i].x.count);
  }
  const double pairs = entries * (entries / double(rows_.rows) + 1) / 2;
  const double cycles = 8 * pairs + 40 * distinct + 20.0 * n * n;
  const double misses = std::clamp(double(state.size()) / 5e5, 1.0, 6.0);  // slow an epoch
  return cycles / (epoch_cycles * misses);
}

Matrix ResidualModel::hessian() const {
  const bool sparse = std::ranges::any_of(terms_, [](const Term& term) { return term.x.index; });
  Matrix result = sparse ? hessian_by_rows() : hessian_by_columns();
  result.diagonal() = diagonal_;
  mirror_lower(result);
  return result;
}

Matrix ResidualModel::hessian_by_columns() const {
  const Index n = start_.size();
  Matrix result(n, n);
  const Index tasks = task_count(n * epoch_cycles / 4);
  parallel_for(tasks, [&](Index task) {
    Vector unit(state.size());
    for (Index j = task; j < n; j += tasks) {
      check_interrupt();
      unit.setZero();
      move(j, 1, unit);
      for (Index i = j + 1; i < n; ++i) result(i, j) = product(i, unit);
    }
  });
  return result;
}

// A row adds x_a x_b h_k ([k = l] - p_l) for each pair of its terms, a of output k and b of l.
Matrix ResidualModel::hessian_by_rows() const {
  struct Entry {
    std::int32_t first, end;  // the terms of one column
    double x;
  };
  const Index n = start_.size();
  Indices ends(rows_.rows + 1), outputs(n);
  for (Index i = 0; i < n; ++i) {
    outputs[i] = terms_[i].output;
    if (starts_column(i)) terms_[i].x.for_each([&](Index row, double) { ++ends[row + 1]; });
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const Buffer<Entry> entries(ends.back());
  for (std::int32_t first = 0, end; first < n; first = end) {
    for (end = first + 1; end < n && !starts_column(end);) ++end;
    terms_[first].x.for_each([&](Index row, double x) { entries[ends[row]++] = {first, end, x}; });
  }

  Matrix result = large_copy(-inner_products(intercepts_->coupling));
  const Index tasks = task_count(epochs_of_sparse_hessian() * epoch_cycles);
  parallel_for(tasks, [&](Index task) {  // each has its own columns of the result
    struct Factor {
      std::int32_t term, output;
      double x, xp;
    };
    std::vector<Factor> factors(n);
    std::vector<char> owns(n);
    for (Index i = task; i < n; i += tasks) owns[i] = true;
    for (Index row = 0, at = 0; row < rows_.rows; ++row) {
      if (row % 64 == 0) check_interrupt();
      Factor* end = factors.data();
      for (; at < ends[row]; ++at) {
        const Entry entry = entries[at];
        for (std::int32_t i = entry.first; i < entry.end; ++i) {
          const double p = rows_.softmax ? rows_.p()(row, outputs[i]) : 0;
          *end++ = {i, std::int32_t(outputs[i]), entry.x, entry.x * p};
        }
      }
      for (const Factor* a = factors.data(); a < end; ++a) {
        if (!owns[a->term]) continue;
        const double hx = rows_.h.size() ? a->x * rows_.h(row, a->output) : a->x;
        double* __restrict column = &result(0, a->term);
        const std::int32_t k = a->output;
        for (const Factor* b = a + 1; b < end; ++b) {
          column[b->term] += hx * (double(b->output == k) * b->x - b->xp);
        }
      }
    }
  });
  return result;
}

}  // namespace lineal
