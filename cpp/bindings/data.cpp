#include "bindings/bindings.hpp"
#include "data/dense.hpp"
#include "data/moments.hpp"
#include "data/pass.hpp"
#include "data/sparse.hpp"
#include "linalg/multiply.hpp"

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

// Plain data, for pickles. The scatter is left out where the root gives it.
py::dict moments_state(const Moments& m) {
  return py::dict("cols"_a = m.cols, "rows"_a = m.rows, "weight"_a = m.weight,
                  "origin"_a = m.origin, "offset"_a = m.offset, "is_root"_a = m.root.size() > 0,
                  "matrix"_a = m.root.size() ? m.root : m.scatter, "resolution"_a = m.resolution,
                  "single_data"_a = m.single_data, "single_products"_a = m.single_products);
}

Moments moments_from_state(const py::dict& state) {
  Moments m;
  m.cols = state["cols"].cast<Index>();
  m.rows = state["rows"].cast<Index>();
  m.weight = state["weight"].cast<double>();
  m.origin = state["origin"].cast<Vector>();
  m.offset = state["offset"].cast<Vector>();
  m.scatter = state["matrix"].cast<Matrix>();
  m.resolution = state["resolution"].cast<double>();
  m.single_data = state["single_data"].cast<bool>();
  m.single_products = state["single_products"].cast<bool>();
  const Index n = m.origin.size();
  if (m.offset.size() != n || m.scatter.rows() != n || m.scatter.cols() != n || m.cols < 0 ||
      m.cols >= n) {
    throw py::value_error("The stored moments are corrupt.");
  }
  if (state["is_root"].cast<bool>()) {
    m.root = m.scatter;
    m.scatter = inner_products(m.root);
  }
  return m;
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
  m.def("without_empty_columns", &without_empty_columns);
  m.def("is_single", [](py::handle x) { return source_of(x)->single; });
  m.def("table", &table);
  m.def("sparse", &sparse);
  m.def("worst_entry", [](py::handle x) {
    const auto source = source_of(x);
    const Entry entry = run(1, [&] { return worst_entry(*source); });
    return std::tuple(entry.row, entry.column, entry.value);
  });

  py::class_<Moments>(m, "Moments", py::module_local())
      .def(py::init(&moments_from_state))
      .def("state", &moments_state)
      .def_readonly("weight", &Moments::weight)
      .def_readonly("cols", &Moments::cols)
      .def_readonly("rows", &Moments::rows)
      .def_readonly("scatter", &Moments::scatter)
      .def_property_readonly("mean", &Moments::mean)
      .def("factor",
           [](Moments moments, bool centred) {
             if (moments.root.size() == 0) moments.root_from_scatter();
             return moments.factor(centred);
           })
      .def("merged", [](Moments moments, const Moments& other, int threads) {
        if (other.origin.size() != moments.origin.size() || other.cols != moments.cols) {
          throw py::value_error("Moments of different shapes cannot be merged.");
        }
        return run(threads, [&] {
          if (other.root.size() && moments.root.size() == 0) moments.root_from_scatter();
          moments.merge(other);
          return std::move(moments);
        });
      });

  py::class_<ColumnStatistics>(m, "Statistics", py::module_local())
      .def(py::init([](const py::dict& state) {
        ColumnStatistics s{state["weight"].cast<double>(), state["mean"].cast<Vector>(),
                           state["variance"].cast<Vector>()};
        if (s.mean.size() != s.variance.size())
          throw py::value_error("The stored statistics are corrupt.");
        return s;
      }))
      .def("state",
           [](const ColumnStatistics& s) {
             return py::dict("weight"_a = s.weight, "mean"_a = s.mean, "variance"_a = s.variance);
           })
      .def_readonly("weight", &ColumnStatistics::weight)
      .def_readonly("mean", &ColumnStatistics::mean)
      .def_readonly("variance", &ColumnStatistics::variance)
      .def("merged", [](ColumnStatistics s, const ColumnStatistics& other) {
        if (s.mean.size() != other.mean.size())
          throw py::value_error("The numbers of columns differ.");
        s.merge(other);
        return s;
      });

  py::class_<HeldDataset>(m, "Dataset", py::module_local())
      .def(py::init(&dataset))
      .def("subset", &subset)
      .def_property_readonly("rows", [](const HeldDataset& d) { return d.data.rows.count; })
      .def_property_readonly("weight", [](const HeldDataset& d) { return d.data.total_weight(); })
      .def("pass_cycles",
           [](const HeldDataset& d, Index outputs) { return pass_cycles(d.data, outputs); })
      .def("gather",
           [](const HeldDataset& d) {
             return run(1, [&] { return gather(*d.data.x, d.data.rows, d.data.all_columns()); });
           })
      .def("statistics",
           [](const HeldDataset& d, int threads) {
             return run(threads, [&] { return column_statistics(d.data); });
           })
      .def("moments", [](const HeldDataset& d, bool with_root, int threads) {
        return run(threads, [&] {
          Moments moments = compute_moments(d.data, Precision::kDouble);
          if (with_root) add_root(moments, d.data);
          return moments;
        });
      });
}

}  // namespace lineal
