#include "bindings/bindings.hpp"
#include "loss/loss.hpp"
#include "objective/objective.hpp"
#include "objective/predict.hpp"

namespace lineal {
namespace {

template <class Out>
py::array predict_as(const Dataset& data, const Predictor& predictor, bool flat, int threads) {
  const Index rows = data.rows.count, width = predictor.width();
  py::array_t<Out> out =
      flat && width == 1 ? py::array_t<Out>(rows) : py::array_t<Out>({rows, width});
  Out* first = out.mutable_data();
  run(threads, [&] { predict(data, predictor, first); });
  return out;
}

// `x` is an array, a Source or a Dataset. `flat` makes a result of one column 1-D.
py::array predict_rows(py::handle x, py::array coef, const Contiguous<double>& intercept,
                       int response, bool one_vs_rest, bool flat, int threads) {
  Dataset data;
  if (!py::isinstance<py::array>(x) && py::isinstance<HeldDataset>(x)) {
    data = x.cast<const HeldDataset&>().data;
    data.y = nullptr;
  } else {
    data.x = source_of(x);
    data.rows = Selection::all(data.x->rows);
  }
  const bool single = py::isinstance<py::array_t<float>>(coef);
  if (!single && !py::isinstance<py::array_t<double>>(coef))
    coef = Contiguous<double>::ensure(coef);
  const Index dimensions = coef ? coef.ndim() : 0, outputs = dimensions == 2 ? coef.shape(0) : 1;
  if (dimensions < 1 || dimensions > 2 || outputs == 0 ||
      coef.shape(dimensions - 1) != data.cols() ||
      (intercept.size() != 1 && intercept.size() != outputs)) {
    throw py::value_error("The shapes of X, coef_ and intercept_ do not agree.");
  }
  const Vector repeated =
      Vector::Constant(intercept.size() == outputs ? 0 : outputs, *intercept.data());
  const Predictor predictor{{coef.data(), single, coef.strides(0) / coef.itemsize(),
                             coef.strides(dimensions - 1) / coef.itemsize()},
                            repeated.size() ? repeated.data() : intercept.data(),
                            outputs,
                            Response(response),
                            one_vs_rest};
  if (predictor.response == Response::kClass)
    return predict_as<Index>(data, predictor, true, threads);
  const bool single_intercept = std::all_of(intercept.data(), intercept.data() + intercept.size(),
                                            [](double b) { return b == double(float(b)); });
  if (single && single_intercept && data.x->single)
    return predict_as<float>(data, predictor, flat, threads);
  return predict_as<double>(data, predictor, flat, threads);
}

}  // namespace

void bind_models(py::module_& m) {
  py::class_<Loss, std::shared_ptr<Loss>>(m, "Loss", py::module_local())
      .def_readonly("outputs", &Loss::outputs)
      .def_readonly("first_class", &Loss::first_class)
      .def(
          "totals",
          [](const Loss& loss, const HeldDataset& rows, int threads) {
            require_targets(rows.data, loss);
            return run(threads, [&] { return loss.totals(rows.data); });
          },
          "data"_a, "threads"_a)
      .def(
          "null_loss",
          [](const Loss& loss, const Vector& totals) {
            require_totals(totals, loss);
            return loss.best_constant(totals, true).loss;
          },
          "totals"_a);
  m.def(
      "losses_at",
      [](const HeldDataset& rows, const Loss& loss, const Matrix& theta, int threads) {
        require_targets(rows.data, loss);
        require_shape(theta, loss.outputs, rows.data.cols() + 1);
        return run(threads, [&] { return losses_at(rows.data, loss, theta); });
      },
      "data"_a, "loss"_a, "theta"_a, "threads"_a);
  m.def("poisson_loss", &poisson_loss);
  const auto counted = [](Index outputs, Index first_class = 0) {
    require(outputs > 0 && first_class >= 0,
            "A loss needs outputs, and classes that count from 0.");
    return outputs;
  };
  m.def("squared_loss", [=](Index targets) { return squared_loss(counted(targets)); }, "targets"_a);
  m.def(
      "sigmoid_loss",
      [=](Index outputs, Index first) { return sigmoid_loss(counted(outputs, first), first); },
      "outputs"_a, "first_class"_a);
  m.def(
      "hinge_loss",
      [=](Index outputs, Index first) { return hinge_loss(counted(outputs, first), first); },
      "outputs"_a, "first_class"_a);
  m.def(
      "softmax_loss", [=](Index classes) { return softmax_loss(counted(classes - 1) + 1); },
      "classes"_a);
  m.def(
      "weighted_positives",
      [](std::shared_ptr<Loss> plain, Vector factors) {
        require_shape(factors, plain->outputs, 1);
        return weighted_positives(std::move(plain), std::move(factors));
      },
      "plain"_a, "factors"_a);
  m.def("predict", &predict_rows, "x"_a, "coef"_a, "intercept"_a, "response"_a, "one_vs_rest"_a,
        "flat"_a, "threads"_a);
}

}  // namespace lineal
