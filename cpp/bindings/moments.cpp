#include "bindings/bindings.hpp"
#include "linalg/multiply.hpp"
#include "reduce/read_moments.hpp"
#include "reduce/subset_moments.hpp"
#include "solver/null_space.hpp"

namespace lineal {
namespace {

// Plain data, for pickles. Without a root, `matrix` is the scatter above the targets' squares.
py::dict moments_state(const Moments& m) {
  Matrix matrix = m.root;
  if (matrix.size() == 0) {
    matrix.resize(m.cols + 1, m.origin.size());
    matrix << m.scatter, Vector::Zero(m.cols).transpose(), m.target_squares.transpose();
  }
  return py::dict("rows"_a = m.rows, "weight"_a = m.weight, "origin"_a = m.origin,
                  "offset"_a = m.offset, "is_root"_a = m.root.size() > 0,
                  "matrix"_a = std::move(matrix), "roundoff"_a = m.roundoff,
                  "coupled_errors"_a = m.coupled_errors, "resolution"_a = m.resolution,
                  "single_products"_a = m.single_products);
}

Moments moments_from_state(const py::dict& state) {
  Moments m;
  m.rows = state["rows"].cast<Index>();
  m.weight = state["weight"].cast<double>();
  m.origin = state["origin"].cast<Vector>();
  m.offset = state["offset"].cast<Vector>();
  m.roundoff = state["roundoff"].cast<Vector>();
  m.coupled_errors = state["coupled_errors"].cast<Matrix>();
  m.resolution = state["resolution"].cast<double>();
  m.single_products = state["single_products"].cast<bool>();
  m.cols = m.roundoff.size();
  Matrix matrix = state["matrix"].cast<Matrix>();
  const Index n = m.origin.size(), coupled = m.coupled_errors.size() ? m.cols : 0;
  require(m.cols > 0 && m.cols < n && m.offset.size() == n && matrix.rows() == m.cols + 1 &&
              matrix.cols() == n && m.coupled_errors.rows() == coupled &&
              m.coupled_errors.cols() == coupled,
          "The stored moments are corrupt.");
  if (state["is_root"].cast<bool>()) {
    m.root = std::move(matrix);
    m.scatter_from_root();
  } else {
    m.scatter = matrix.topRows(m.cols);
    m.target_squares = matrix.row(m.cols).tail(m.targets());
  }
  return m;
}

Moments with_root(Moments moments) {
  if (moments.root.size() == 0) moments.root_from_scatter();
  return moments;
}

// Moments::factor less the directions that are only rounding, and the rows of Rounding::as_rows.
// The factor has a row for each direction that remains, and is not triangular.
std::pair<Matrix, Matrix> resolved_factor(const Moments& given, bool centred) {
  const Moments moments = with_root(given);
  const Matrix root = moments.factor(centred), y = root.rightCols(moments.targets());
  const Rounding rounding = moments.rounding(centred);
  const Spectrum spectrum(root.leftCols(moments.cols), rounding);
  const Matrix projected = inner_products(spectrum.u, y);
  Matrix result(spectrum.rank() + 1, root.cols());
  result << spectrum.resolved, projected, Vector::Zero(moments.cols).transpose(),
      (y - multiply(spectrum.u, projected)).colwise().norm();
  return {result, rounding.as_rows()};
}

}  // namespace

void bind_moments(py::module_& m) {
  py::class_<Moments>(m, "Moments", py::module_local())
      .def(py::init(&moments_from_state), "state"_a)
      .def("state", &moments_state)
      .def_readonly("weight", &Moments::weight)
      .def_readonly("cols", &Moments::cols)
      .def_readonly("rows", &Moments::rows)
      .def_property_readonly("mean", &Moments::mean)
      .def("squares", &Moments::squares, "centred"_a)
      .def("products", &Moments::products, "centred"_a)
      .def(
          "factor",
          [](const Moments& moments, bool centred) { return with_root(moments).factor(centred); },
          "centred"_a)
      .def("resolved_factor", &resolved_factor, "centred"_a)
      .def(
          "squared_errors",
          [](const Moments& moments, const Matrix& thetas) {
            require_shape(thetas, thetas.rows(), moments.cols + 1);
            return moments.squared_errors(thetas);
          },
          "thetas"_a)
      .def(
          "merged",
          [](Moments moments, const Moments& other, int threads) {
            require(other.origin.size() == moments.origin.size() && other.cols == moments.cols,
                    "Moments of different shapes cannot be merged.");
            return run(threads, [&] {
              if (other.root.size()) moments = with_root(std::move(moments));
              moments.merge(other);
              return std::move(moments);
            });
          },
          "other"_a, "threads"_a);
  m.def(
      "read_moments",
      [](const HeldDataset& d, bool with_root, int threads) {
        require(d.data.y != nullptr, "Moments need targets.");
        return run(threads, [&] {
          Moments moments = compute_moments(d.data, Precision::kDouble);
          if (with_root) add_root(moments, d.data);
          return moments;
        });
      },
      "data"_a, "with_root"_a, "threads"_a);
  m.def(
      "subset_moments",
      [](const HeldDataset& whole, const std::vector<const HeldDataset*>& parts, int threads) {
        require(whole.data.y != nullptr, "Moments need targets.");
        std::vector<Selection> subsets;
        for (const HeldDataset* part : parts) {
          require(part && part->data.x->rows == whole.data.x->rows, "A subset is of other data.");
          subsets.push_back(part->data.rows);
        }
        return run(threads, [&] { return subset_moments(whole.data, subsets); });
      },
      "data"_a, "parts"_a, "threads"_a);
}

}  // namespace lineal
