#include "bindings/bindings.hpp"
#include "design/dense.hpp"
#include "design/rounding.hpp"
#include "design/sparse.hpp"
#include "reduce/pass.hpp"
#include "reduce/statistics.hpp"

namespace lineal {
namespace {

Dtype dtype_of(const py::array& array) {
  const Index size = array.itemsize(), log_size = std::countr_zero(std::size_t(size));
  switch (array.dtype().kind()) {
    case 'f':
      return size == 8   ? Dtype::f64
             : size == 4 ? Dtype::f32
             : size == 2 ? Dtype::f16
                         : Dtype::extended;
    case 'i':
      return Dtype(int(Dtype::i8) + log_size);
    case 'u':
    case 'b':
      return Dtype(int(Dtype::u8) + log_size);
    default:
      throw py::type_error("Only arrays of real numbers can be read.");
  }
}

Array array_of(const py::array& a) {
  if (a.ndim() != 1 && a.ndim() != 2) throw py::value_error("Expected a 1-D or 2-D array.");
  const bool matrix = a.ndim() == 2;
  return {static_cast<const char*>(a.data()),
          dtype_of(a),
          a.itemsize(),
          a.shape(0),
          matrix ? a.shape(1) : 1,
          a.strides(0),
          matrix ? a.strides(1) : 0};
}

HeldSource table(const std::vector<std::vector<py::array>>& columns, Index rows) {
  std::vector<std::vector<Array>> views;
  for (const auto& chunks : columns) {
    Index total = 0;
    views.emplace_back();
    for (const py::array& chunk : chunks) total += views.back().emplace_back(array_of(chunk)).rows;
    if (total != rows) throw py::value_error("The table's columns differ in length.");
  }
  return {table_source(std::move(views), rows), py::cast(columns)};
}

// The arrays are contiguous. Returns the source, and whether it was found to have duplicates.
std::pair<HeldSource, bool> sparse(const py::array& values, const py::array& indices,
                                   const py::array& starts, Index lines, Index width,
                                   bool by_columns, bool find_duplicates, int threads) {
  if (starts.size() != lines + 1) {
    throw py::value_error("The sparse matrix is corrupt: indptr does not match its shape.");
  }
  const auto is_index = [](const py::array& a) {
    return a.dtype().kind() == 'i' && a.itemsize() >= 4;
  };
  require(lines >= 0 && width >= 0 && is_index(indices) && is_index(starts) &&
              (values.flags() & indices.flags() & starts.flags() & py::array::c_style),
          "A sparse matrix needs contiguous arrays, and indices of 32 or 64 bits.");
  const Compressed matrix{lines,
                          width,
                          {starts.data(), starts.itemsize() == 8},
                          {indices.data(), indices.itemsize() == 8},
                          static_cast<const char*>(values.data()),
                          dtype_of(values)};
  const Index stored = std::min(values.size(), indices.size());
  const bool repeats =
      run(threads, [&] { return check_compressed(matrix, stored, find_duplicates); });
  return {
      {std::make_shared<SparseSource>(matrix, by_columns), py::make_tuple(values, indices, starts)},
      repeats};
}

// Nothing, unless from one to `most` columns remain.
py::object without_empty_columns(const HeldSource& x, Index most, int threads) {
  require(x.source->sparse(), "Expected a sparse matrix.");
  const SparseSource& whole = *x.source->sparse();
  const Indices used = run(threads, [&] { return whole.used_columns(); });
  if (used.empty() || Index(used.size()) > most) return py::none();
  return py::make_tuple(HeldSource{run(threads, [&] { return whole.narrowed(used); }), x.owner},
                        py::array_t<Index>(used.size(), used.data()));
}

HeldDataset dataset(py::object x, py::object y, std::optional<Contiguous<double>> weights) {
  Dataset data{source_of(x), y.is_none() ? nullptr : source_of(y), {}};
  data.rows = Selection::all(data.x->rows);
  if ((data.y && data.y->rows != data.x->rows) || (weights && weights->size() != data.x->rows)) {
    throw py::value_error("X, y and the weights differ in length.");
  }
  if (weights) data.weights = weights->data();
  return {std::move(data), py::make_tuple(x, y, weights)};
}

// `rows` index the source, and are read in place.
HeldDataset subset(const HeldDataset& whole, const Contiguous<Index>& rows) {
  Dataset data = whole.data;
  const Selection listed{rows.size(), 0, rows.data()};
  const Index limit = data.x->rows;
  if (!std::all_of(rows.data(), rows.data() + rows.size(),
                   [=](Index i) { return i >= 0 && i < limit; })) {
    throw py::index_error("A row index is out of bounds.");
  }
  data.rows = listed.slice(0, listed.count);
  return {std::move(data), py::make_tuple(whole.owner, rows)};
}

}  // namespace

std::shared_ptr<const Source> source_of(py::handle object) {
  if (py::isinstance<py::array>(object))
    return array_source(array_of(py::reinterpret_borrow<py::array>(object)));
  return object.cast<const HeldSource&>().source;
}

void bind_data(py::module_& m) {
  py::class_<HeldSource>(m, "Source", py::module_local())
      .def_property_readonly("entries", [](const HeldSource& x) { return x.source->entries(); });
  m.def("without_empty_columns", &without_empty_columns, "x"_a, "most"_a, "threads"_a);
  m.def("is_single", [](py::handle x) { return source_of(x)->single; }, "x"_a);
  m.def("roundoffs", [](py::handle x) { return roundoffs(*source_of(x)); }, "x"_a);
  m.def("table", &table, "columns"_a, "rows"_a);
  m.def("sparse", &sparse, "values"_a, "indices"_a, "starts"_a, "lines"_a, "width"_a,
        "by_columns"_a, "find_duplicates"_a, "threads"_a);
  m.def(
      "worst_entry",
      [](py::handle x) {
        const auto source = source_of(x);
        const Entry entry = run(1, [&] { return worst_entry(*source); });
        return std::tuple(entry.row, entry.column, entry.value);
      },
      "x"_a);

  py::class_<ColumnStatistics>(m, "Statistics", py::module_local())
      .def(py::init([](const py::dict& state) {
             ColumnStatistics s{state["weight"].cast<double>(), state["mean"].cast<Vector>(),
                                state["variance"].cast<Vector>()};
             if (s.mean.size() != s.variance.size())
               throw py::value_error("The stored statistics are corrupt.");
             return s;
           }),
           "state"_a)
      .def("state",
           [](const ColumnStatistics& s) {
             return py::dict("weight"_a = s.weight, "mean"_a = s.mean, "variance"_a = s.variance);
           })
      .def_readonly("weight", &ColumnStatistics::weight)
      .def_readonly("mean", &ColumnStatistics::mean)
      .def_readonly("variance", &ColumnStatistics::variance)
      .def(
          "without_rounding",
          [](const ColumnStatistics& s, const Vector& roundoff) {
            require_shape(roundoff, s.mean.size(), 1);
            return s.without_rounding(roundoff);
          },
          "roundoff"_a)
      .def(
          "merged",
          [](ColumnStatistics s, const ColumnStatistics& other) {
            if (s.mean.size() != other.mean.size())
              throw py::value_error("The numbers of columns differ.");
            s.merge(other);
            return s;
          },
          "other"_a);

  py::class_<HeldDataset>(m, "Dataset", py::module_local())
      .def(py::init(&dataset), "x"_a, "y"_a, "weights"_a)
      .def("subset", &subset, "rows"_a)
      .def_property_readonly("rows", [](const HeldDataset& d) { return d.data.rows.count; })
      .def_property_readonly("weight", [](const HeldDataset& d) { return d.data.total_weight(); })
      .def(
          "pass_cycles",
          [](const HeldDataset& d, Index outputs) { return pass_cycles(d.data, outputs); },
          "outputs"_a)
      .def(
          "gather",
          [](const HeldDataset& d, const std::optional<Indices>& columns) {
            const Selection wanted = columns ? Selection::of(*columns) : d.data.all_columns();
            for (Index c = 0; c < wanted.count; ++c)
              require(wanted[c] >= 0 && wanted[c] < d.data.cols(), "No such column.");
            return run(1, [&] { return gather(*d.data.x, d.data.rows, wanted); });
          },
          "columns"_a = py::none())
      .def(
          "statistics",
          [](const HeldDataset& d, int threads) {
            return run(threads, [&] { return column_statistics(d.data); });
          },
          "threads"_a);
}

}  // namespace lineal
