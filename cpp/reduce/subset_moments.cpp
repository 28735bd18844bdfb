#include "reduce/subset_moments.hpp"

#include "core/memory.hpp"
#include "core/parallel.hpp"
#include "reduce/read_moments.hpp"

namespace lineal {
namespace {

struct Cell {
  Indices subsets;
  Index size = 0;
  Indices rows{};
};

// Calls body(cell, first, count) for each run of a subset's rows that lie in one cell.
template <class Body>
void for_each_run(Selection subset, const std::vector<std::int32_t>& cell_of, Body&& body) {
  for (Index i = 0, run; i < subset.count; i += run) {
    const std::int32_t cell = cell_of[subset[i]];
    for (run = 1; i + run < subset.count && cell_of[subset[i + run]] == cell;) ++run;
    body(cell, i, run);
  }
}

// Splits every cell by each subset in turn. Gives nothing if more than `most` would remain, or if a
// subset repeats a row.
std::vector<Cell> find_cells(Index rows, const std::vector<Selection>& subsets, Index most) {
  std::vector<Cell> cells{{{}, rows}};
  std::vector<std::int32_t> cell_of(rows);
  std::vector<std::uint8_t> seen;
  for (Index s = 0; s < Index(subsets.size()); ++s) {
    check_interrupt();
    const Selection subset = subsets[s];
    const Index* const end = subset.list ? subset.list + subset.count : nullptr;
    if (std::adjacent_find(subset.list, end, std::greater_equal{}) != end) {
      seen.assign(rows, false);
      for (Index i = 0; i < subset.count; ++i) {
        if (std::exchange(seen[subset[i]], true)) return {};
      }
    }
    const Index older = Index(cells.size());
    Indices members(older), moved_to(older);
    for_each_run(subset, cell_of, [&](Index cell, Index, Index count) { members[cell] += count; });
    for (Index c = 0; c < older; ++c) {
      moved_to[c] = c;
      if (members[c] == 0) continue;
      if (members[c] < cells[c].size) {
        cells[c].size -= members[c];
        moved_to[c] = Index(cells.size());
        cells.push_back({cells[c].subsets, members[c]});
      }
      cells[moved_to[c]].subsets.push_back(s);
    }
    if (Index(cells.size()) > most) return {};
    if (Index(cells.size()) == older) continue;
    for_each_run(subset, cell_of, [&](Index cell, Index first, Index count) {
      if (moved_to[cell] == cell) return;
      for (Index i = first; i < first + count; ++i)
        cell_of[subset[i]] = std::int32_t(moved_to[cell]);
    });
  }
  for (Cell& cell : cells) cell.rows.reserve(cell.size);
  for (Index row = 0; row < rows; ++row) cells[cell_of[row]].rows.push_back(row);
  std::erase_if(cells, [](const Cell& c) { return c.subsets.empty(); });
  return cells;
}

}  // namespace

std::vector<Moments> subset_moments(const Dataset& data, const std::vector<Selection>& subsets) {
  const double width = double(data.cols() + data.y->cols);
  require_memory(8.0 * (subsets.size() + 8) * data.cols() * width, "The moments of the folds");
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
