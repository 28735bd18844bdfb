#include "reduce/monomial_gram.hpp"

#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "design/polynomial.hpp"
#include "linalg/multiply.hpp"

namespace lineal {

bool has_repeated_products(const Dataset& data) {
  if (!data.x->polynomial()) return false;
  const Monomials& terms = data.x->polynomial()->terms();
  return !terms.distinct && terms.degree > 1 && terms.size() > 30 &&
         data.rows.count > 4 * terms.size();
}

Matrix monomial_gram(const Dataset& data, const double* y_shift) {
  constexpr Index kRows = 128, kStride = kRows + 8;
  const Monomials& terms = data.x->polynomial()->terms();
  const Index p = terms.size(), degree = terms.degree, width = p + data.y->cols + 1;
  require_memory(32.0 * width * width, "The terms x terms matrix");

  // Group v holds the terms that end in variable v, and needs the columns from x_v^degree on. The
  // last group is the targets and the constant, which need every column.
  std::vector<Indices> groups(terms.variables + 1);
  Indices starts(terms.variables + 1), place(width);
  for (Index j = 0; j < width; ++j) {
    Indices& group = groups[j < p ? terms.last(j) : terms.variables];
    place[j] = Index(group.size());
    group.push_back(j);
  }
  for (Index v = 0; v < terms.variables; ++v)
    starts[v] = terms.find(Indices(degree, v).data(), degree);
  const auto end_of = [&](Index g) { return g < terms.variables ? p : width; };

  const Index tasks = task_count(double(data.rows.count) * p * p / 64);
  std::vector<std::vector<Matrix>> sums(tasks);
  parallel_ranges(data.rows.count, tasks, [&](Index task, Index begin, Index end) {
    for (Index g = 0; g <= terms.variables; ++g)
      sums[task].push_back(Matrix::Zero(end_of(g) - starts[g], groups[g].size()));
    Buffer<double> packed(width * kStride), gathered(width * kStride);
    const Block<double> tile{packed.data(), 1, kStride};
    for (Index at = begin; at < end; at += kRows) {
      check_interrupt();
      const Selection rows = data.rows.slice(at, std::min(kRows, end - at));
      data.x->copy(rows, data.all_columns(), nullptr, tile);
      data.y->copy(rows, Selection::all(data.y->cols), y_shift, tile.from(0, p));
      for (Index i = 0; i < rows.count; ++i) tile(i, width - 1) = 1;
      Eigen::Array<double, kRows, 1> weights;
      for (Index i = 0; i < rows.count; ++i) weights[i] = data.weight(rows[i]);
      for (Index g = 0; g <= terms.variables; ++g) {
        using Column = Eigen::Map<Eigen::ArrayXd>;
        for (Index j : groups[g]) {
          Column(&gathered[place[j] * kStride], rows.count) =
              Column(&tile(0, j), rows.count) * weights.head(rows.count);
        }
        add_dots_threaded<double>(
            columns_of(sums[task][g]), {gathered.data(), Index(groups[g].size()), kStride},
            {&tile(0, starts[g]), end_of(g) - starts[g], kStride}, rows.count, false);
      }
    }
  });
  std::vector<Matrix>& total = sums[0];
  for (Index task = 1; task < tasks; ++task) {
    for (Index g = 0; g <= terms.variables; ++g) total[g] += sums[task][g];
  }

  Matrix result(width, width);
  result.bottomRows(width - p) = total.back().transpose();
  std::vector<Indices> factors;
  for (Index j = 0; j < p; ++j) factors.push_back(terms.factors(j));
  Indices both(2 * degree);
  for (Index b = 0; b < p; ++b) {
    for (Index a = b; a < p; ++a) {
      const Index count =
          std::ranges::merge(factors[a], factors[b], both.begin()).out - both.begin();
      const Index split = std::max<Index>(0, count - degree);
      const Index low = terms.find(both.data(), split),
                  high = terms.find(both.data() + split, count - split);
      result(a, b) = low < 0 ? result(width - 1, high)
                             : total[terms.last(low)](high - starts[terms.last(low)], place[low]);
    }
  }
  mirror_lower(result);
  return result;
}

}  // namespace lineal
