#include "bindings/bindings.hpp"
#include "descent/stream.hpp"

namespace lineal {
namespace {

using Path = std::optional<py::array_t<double, py::array::c_style>>;

void require_fits(const Batches& batches, const ConstMatrixRef& theta) {
  if (theta.rows() != batches.loss->outputs || theta.cols() != batches.data.cols() + 1) {
    throw py::value_error("The coefficients' shape does not match the data's.");
  }
}

double* room_for(Path& path, Index steps, Index size) {
  if (path && path->size() != steps * size) throw py::value_error("The path has the wrong size.");
  return path ? path->mutable_data() : nullptr;
}

SgdMemory* checked(SgdMemory* sgd, const ConstMatrixRef& theta, Index batch_size) {
  if (sgd && (batch_size != 1 || (sgd->sum.size() && sgd->sum.size() != theta.size()))) {
    throw py::value_error("The average's shape does not match the data's.");
  }
  return sgd;
}

Penalty penalty_of(const PenaltySpec& spec, const Batches& batches,
                   const ColumnStatistics* statistics) {
  if (spec.standardize && !statistics) throw py::value_error("Standardising needs statistics.");
  if (statistics) require_shape(statistics->mean, batches.data.cols(), 1);
  return spec.resolve(batches.data.cols(), [&] { return statistics->variance; });
}

std::shared_ptr<const Source> checked_rows(py::handle object, Index rows) {
  auto source = source_of(object);
  if (source->rows != rows) throw py::value_error("X and y differ in length.");
  return source;
}

// One call from arrays to arrays, because a one-row step is cheaper than any Python object.
py::tuple advance(Stream stream, py::handle x, py::handle y,
                  std::optional<Contiguous<double>> weights, std::shared_ptr<Loss> loss,
                  bool has_intercept, Index size, double scale, const PenaltySpec& spec,
                  const std::vector<double>& rates, bool normalise, const Contiguous<double>& coef,
                  const Contiguous<double>& intercept, Path path, SgdMemory* sgd, int threads) {
  Dataset data{source_of(x), nullptr, {}, weights ? weights->data() : nullptr};
  data.rows = Selection::all(data.x->rows);
  data.y = checked_rows(y, data.x->rows);
  require_targets(data, *loss);
  require(size > 0 && data.x->rows > 0 && (!weights || weights->size() == data.x->rows),
          "The batch is empty, or its weights differ in length.");
  const Index outputs = loss->outputs, cols = data.cols(), steps = ceil_div(data.x->rows, size);
  if (coef.size() != outputs * cols || intercept.size() != outputs ||
      (stream.statistics && stream.statistics->mean.size() != cols) ||
      (!rates.empty() && Index(rates.size()) != steps)) {
    throw py::value_error("The coefficients' shape does not match the data's.");
  }
  Matrix theta(outputs, cols + 1);
  theta << Eigen::Map<const Matrix>(coef.data(), cols, outputs).transpose(),
      Eigen::Map<const Vector>(intercept.data(), outputs);
  const Steps plan{0, rates, 1, room_for(path, steps, theta.size()), checked(sgd, theta, size)};
  const Stream::Outcome outcome = run(threads, [&] {
    return stream.advance(Batches(std::move(data), loss, has_intercept, size, scale), spec, plan,
                          normalise, theta);
  });
  py::array_t<double> new_coef({outputs, cols}), new_intercept(outputs, &theta(0, cols));
  Eigen::Map<Matrix>(new_coef.mutable_data(), cols, outputs) = theta.leftCols(cols).transpose();
  return py::make_tuple(std::move(stream), new_coef, new_intercept, outcome.loss, outcome.penalty,
                        outcome.rate, outcome.growth);
}

}  // namespace

void bind_descent(py::module_& m) {
  py::class_<SgdMemory>(m, "SgdMemory", py::module_local())
      .def(py::init([](Index unaveraged, std::optional<Matrix> sum, Index summed) {
             return SgdMemory{unaveraged, sum.value_or(Matrix()), summed};
           }),
           "unaveraged"_a, "sum"_a, "summed"_a)
      .def_readonly("sum", &SgdMemory::sum)
      .def_readonly("summed", &SgdMemory::summed);

  py::class_<Batches>(m, "Batches", py::module_local())
      .def(py::init([](const HeldDataset& data, std::shared_ptr<Loss> loss, bool intercept,
                       Index size, double scale, int threads) {
             require_targets(data.data, *loss);
             return run(threads, [&] {
               return std::make_unique<Batches>(data.data, loss, intercept, size, scale);
             });
           }),
           py::keep_alive<1, 2>(), "data"_a, "loss"_a, "intercept"_a, "size"_a, "scale"_a,
           "threads"_a)
      .def_property_readonly("count", &Batches::count)
      .def(
          "shuffle",
          [](Batches& batches, std::uint64_t seed, int threads) {
            run(threads, [&] { batches.shuffle(seed); });
          },
          "seed"_a, "threads"_a)
      .def(
          "sample_loss",
          [](const Batches& batches, const ConstMatrixRef& theta, Index most, int threads) {
            if (theta.size()) require_fits(batches, theta);
            return run(threads, [&] { return batches.sample_loss(theta, most); });
          },
          "theta"_a, "most"_a, "threads"_a)
      .def(
          "penalty",
          [](const Batches& batches, const ConstMatrixRef& theta, const PenaltySpec& spec,
             const ColumnStatistics* statistics) {
            require_fits(batches, theta);
            return penalty_of(spec, batches, statistics).value(theta);
          },
          "theta"_a, "penalty"_a, "statistics"_a)
      .def(
          "curvature",
          [](const Batches& batches, int threads) {
            const double bound = std::min(batches.loss->curvature_bound(), 1.0);
            return batches.scale * bound * run(threads, [&] { return batches.largest_row(); });
          },
          "threads"_a)
      .def(
          "textbook_steps",
          [](const Batches& batches, py::array_t<double, py::array::f_style> array, Index first,
             const Contiguous<double>& rates, const PenaltySpec& spec,
             const ColumnStatistics* statistics, double mean_weight, Path path, SgdMemory* sgd,
             int threads) {
            require(array.ndim() == 2, "The coefficients must be a matrix.");
            const Parameters theta(array.mutable_data(), array.shape(0), array.shape(1));
            require_fits(batches, theta);
            if (first < 0 || first + rates.size() > batches.count())
              throw py::index_error("No such batch.");
            const Steps steps{first,
                              {rates.data(), std::size_t(rates.size())},
                              mean_weight,
                              room_for(path, rates.size(), theta.size()),
                              checked(sgd, theta, batches.size)};
            const Penalty penalty = penalty_of(spec, batches, statistics);
            const double loss =
                run(threads, [&] { return textbook_steps(batches, steps, penalty, theta); });
            const bool finite = all_finite(theta.col(theta.cols() - 1));
            return py::make_tuple(array, loss, finite ? penalty.value(theta) : kInfinity);
          },
          "theta"_a, "first"_a, "rates"_a, "penalty"_a, "statistics"_a, "mean_weight"_a, "path"_a,
          "sgd"_a, "threads"_a);

  py::class_<Stream>(m, "Stream", py::module_local())
      .def(py::init([](double rows, double weight, double visits, double zero_loss,
                       std::optional<py::dict> statistics) {
             Stream stream{rows, weight, visits, zero_loss};
             if (statistics)
               stream.statistics =
                   py::type::of<ColumnStatistics>()(*statistics).cast<ColumnStatistics>();
             return stream;
           }),
           "rows"_a = 0, "weight"_a = 0, "visits"_a = 0, "zero_loss"_a = 0,
           "statistics"_a = py::none())
      .def("state",
           [](const Stream& s) {
             return py::dict("rows"_a = s.rows, "weight"_a = s.weight, "visits"_a = s.visits,
                             "zero_loss"_a = s.zero_loss,
                             "statistics"_a = s.statistics ? py::cast(*s.statistics).attr("state")()
                                                           : py::none());
           })
      .def("advanced", &advance, "x"_a, "y"_a, "weights"_a, "loss"_a, "has_intercept"_a, "size"_a,
           "scale"_a, "penalty"_a, "rates"_a, "normalise"_a, "coef"_a, "intercept"_a, "path"_a,
           "sgd"_a, "threads"_a);

  m.def(
      "has_orthogonal_rows",
      [](const ColumnStatistics& statistics, const HeldDataset& rows) {
        return has_orthogonal_rows(statistics, rows.data);
      },
      "statistics"_a, "data"_a);
  py::class_<AutomaticDescent>(m, "AutomaticDescent", py::module_local())
      .def(py::init([](const Batches& batches, const Matrix& start, const PenaltySpec& spec,
                       const ColumnStatistics& statistics, double mean_weight, int threads) {
             require_fits(batches, start);
             return run(threads, [&] {
               return AutomaticDescent::of({batches, statistics,
                                            penalty_of(spec, batches, &statistics), start,
                                            mean_weight});
             });
           }),
           py::keep_alive<1, 2>(), "batches"_a, "start"_a, "penalty"_a, "statistics"_a,
           "mean_weight"_a, "threads"_a)
      .def(
          "epoch",
          [](AutomaticDescent& descent, Path path, int threads) {
            double* room = room_for(path, descent.steps(), descent.result().size());
            const double loss = run(threads, [&] { return descent.epoch(room); });
            return std::tuple(descent.result(), loss, descent.penalty_value(), descent.rate());
          },
          "path"_a, "threads"_a);
}

}  // namespace lineal
