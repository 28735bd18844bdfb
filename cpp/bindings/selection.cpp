#include "bindings/bindings.hpp"
#include "design/polynomial.hpp"
#include "objective/count_above.hpp"
#include "objective/leave_one_out.hpp"

namespace lineal {
namespace {

py::tuple counts_above(const Contiguous<double>& scores, const Contiguous<std::int32_t>& positive,
                       const std::optional<Contiguous<double>>& weights, int threads) {
  const Index rows = scores.size();
  if (positive.size() != rows || (weights && weights->size() != rows)) {
    throw py::value_error("The scores, classes and weights differ in length.");
  }
  require(std::all_of(positive.data(), positive.data() + rows,
                      [](auto code) { return code == 0 || code == 1; }),
          "A class code is out of range.");
  py::array_t<double> distinct(rows), positives(rows + 1), negatives(rows + 1);
  const Index count = run(threads, [&] {
    return count_above(rows, scores.data(), positive.data(), weights ? weights->data() : nullptr,
                       distinct.mutable_data(), positives.mutable_data(), negatives.mutable_data());
  });
  const py::slice cuts(0, count + 1, 1);
  return py::make_tuple(distinct[py::slice(0, count, 1)], positives[cuts], negatives[cuts]);
}

}  // namespace

void bind_selection(py::module_& m) {
  m.def("count_above", &counts_above, "scores"_a, "positive"_a, "weights"_a, "threads"_a);
  py::class_<Monomials, std::shared_ptr<Monomials>>(m, "Monomials", py::module_local())
      .def(py::init([](Index variables, Index degree, bool distinct) {
             require(variables > 0 && degree > 0, "A polynomial needs variables and a degree.");
             return std::make_shared<Monomials>(variables, degree, distinct);
           }),
           "variables"_a, "degree"_a, "distinct"_a)
      .def_property_readonly("size", &Monomials::size)
      .def(
          "factors",
          [](const Monomials& terms, Index term) {
            require(term >= 0 && term < terms.size(), "No such term.");
            return terms.factors(term);
          },
          "term"_a)
      .def(
          "expand",
          [](const Monomials& terms, const Vector& centre, const Vector& scale) {
            require_shape(centre, terms.variables, 1);
            require_shape(scale, terms.variables, 1);
            return terms.expand(centre, scale);
          },
          "centre"_a, "scale"_a)
      .def(
          "of",
          [](std::shared_ptr<Monomials> terms, py::object x, Vector centre, Vector scale,
             int threads) {
            auto source = source_of(x);
            if (source->cols != terms->variables || centre.size() != source->cols ||
                scale.size() != source->cols) {
              throw py::value_error("The polynomial does not match the columns of X.");
            }
            return HeldSource{run(threads,
                                  [&] {
                                    return std::make_shared<PolynomialSource>(source, terms, centre,
                                                                              scale);
                                  }),
                              x};
          },
          "x"_a, "centre"_a, "scale"_a, "threads"_a);

  m.def(
      "leave_one_out_by_rows",
      [](const ConstMatrixRef& q, const Vector& diagonal, const Vector& beside, const Matrix& y,
         const Vector& alphas, int threads) {
        require_shape(diagonal, q.cols(), 1);
        require_shape(beside, std::max<Index>(q.cols() - 1, 0), 1);
        require_shape(y, q.rows(), y.cols());
        return run(threads, [&] { return leave_one_out({q, diagonal, beside}, y, alphas); });
      },
      "q"_a, "diagonal"_a, "beside"_a, "y"_a, "alphas"_a, "threads"_a);
  m.def(
      "leave_one_out",
      [](const HeldDataset& data, std::tuple<Vector, Matrix, Matrix, Matrix, double, double> fields,
         bool keep, int threads) {
        const auto family =
            std::apply([](auto&... field) { return RidgeFamily{std::move(field)...}; }, fields);
        require(data.data.y != nullptr, "Leave-one-out needs targets.");
        const Index cols = data.data.cols(), targets = data.data.y->cols,
                    size = family.basis.cols();
        require_shape(family.mean, cols + targets, 1);
        require_shape(family.basis, cols, size);
        require_shape(family.inverse, size, family.inverse.cols());
        require_shape(family.fitted, size, family.inverse.cols() * targets);
        LeftOut found = run(threads, [&] { return leave_one_out(data.data, family, keep); });
        return std::tuple(std::move(found.sums), std::move(found.residuals),
                          std::move(found.doubtful));
      },
      "data"_a, "family"_a, "keep"_a, "threads"_a);
}

}  // namespace lineal
