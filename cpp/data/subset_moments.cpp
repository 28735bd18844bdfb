#include "data/subset_moments.hpp"

#include "core/memory.hpp"
#include "core/parallel.hpp"

namespace lineal {
namespace {

struct Cell {
  Indices subsets;
  Index size = 0;
  std::int32_t part = -1;  // the cell that its members of the current subset move to
  Indices rows{};
};

// Splits every cell by each subset in turn. Gives nothing if more than `most` would remain.
std::vector<Cell> find_cells(Index rows, const std::vector<Selection>& subsets, Index most) {
  std::vector<Cell> cells{{{}, rows}};
  std::vector<std::int32_t> cell_of(rows);
  for (Index s = 0; s < Index(subsets.size()); ++s) {
    check_interrupt();
    const auto older = std::int32_t(cells.size());
    const Selection subset = subsets[s];
    for (Index i = 0, run; i < subset.count; i += run) {
      const std::int32_t from = cell_of[subset[i]];
      if (from >= older) return {};
      if (cells[from].part < older) {
        cells[from].part = std::int32_t(cells.size());
        cells.push_back({cells[from].subsets});
        cells.back().subsets.push_back(s);
      }
      const std::int32_t to = cells[from].part;
      for (run = 0; i + run < subset.count && cell_of[subset[i + run]] == from; ++run)
        cell_of[subset[i + run]] = to;
      cells[from].size -= run;
      cells[to].size += run;
    }
    if (std::ranges::count_if(cells, [](const Cell& c) { return c.size > 0; }) > most) return {};
  }
  for (Cell& cell : cells) cell.rows.reserve(cell.size);
  for (Index row = 0; row < rows; ++row) cells[cell_of[row]].rows.push_back(row);
  std::erase_if(cells, [](const Cell& c) { return c.size == 0 || c.subsets.empty(); });
  return cells;
}

}  // namespace

std::vector<Moments> subset_moments(const Dataset& data, const std::vector<Selection>& subsets) {
  const double width = double(data.cols() + data.y->cols);
  require_memory(8.0 * (subsets.size() + 8) * width * width, "The moments of the folds");
  std::vector<Cell> cells = find_cells(
      data.x->rows, subsets, std::min<Index>(1024, Index(subsets.size()) + data.x->rows / 200));
  if (cells.empty()) {
    for (Index s = 0; s < Index(subsets.size()); ++s) {
      cells.push_back({{s}});
    }
  }
  std::vector<Moments> result(subsets.size());
  for (Cell& cell : cells) {
    Dataset part = data.with_rows(std::move(cell.rows));
    if (cell.size == 0) part.rows = subsets[cell.subsets[0]];
    const Moments moments = compute_moments(part, Precision::kDouble);
    for (Index s : cell.subsets) result[s].merge(moments);
  }
  return result;
}

}  // namespace lineal
