#include "bindings/bindings.hpp"
#include "solver/glm.hpp"
#include "solver/regression.hpp"

namespace lineal {
namespace {

Fit solve(Solver& solver, const PenaltySpec& penalty, int threads,
          const Session::Progress& progress) {
  return run(threads, [&] { return solver.solve(penalty); }, progress);
}

// For parameters that were found in Python. `claims` has the objective, the penalty and the null
// loss of each target.
Fit checked_fit(Regression& solver, const Matrix& theta, const Matrix& claims,
                const std::string& name, Indices iterations, bool converged) {
  require_shape(theta, solver.outputs, solver.cols + 1);
  require_shape(claims, solver.outputs, 3);
  require(solver.known_moments().has_value(), "The check needs moments.");
  Fit fit{.theta = theta,
          .solver = name,
          .claims = {},
          .iterations = std::move(iterations),
          .converged = converged};
  const Vector sums = magnitudes(theta, solver.known_moments()->sizes());
  for (Index t = 0; t < theta.rows(); ++t)
    fit.claims.push_back({claims(t, 0), kInfinity, 0, claims(t, 2), sums[t]});
  return solver.checked(std::move(fit), claims.col(1));
}

// Each solver's fits under its own penalties. `side_by_side` gives each solver one thread.
std::vector<std::vector<Fit>> solve_paths(const std::vector<Solver*>& solvers,
                                          const std::vector<std::vector<PenaltySpec>>& penalties,
                                          bool side_by_side, int threads) {
  require(std::ranges::count(solvers, nullptr) == 0, "Expected solvers.");
  std::vector<std::vector<Fit>> fits(solvers.size());
  const auto walk = [&](Index s) {
    for (Index left = Index(penalties.at(s).size()); const PenaltySpec& penalty : penalties[s]) {
      solvers[s]->solves_ahead = --left;
      fits[s].push_back(solvers[s]->solve(penalty));
    }
  };
  run(threads, [&] {
    if (side_by_side) return parallel_for(Index(solvers.size()), walk);
    for (Index s = 0; s < Index(solvers.size()); ++s) walk(s);
  });
  return fits;
}

}  // namespace

void bind_solvers(py::module_& m) {
  m.attr("kept_columns") = kKeptColumns;
  m.attr("default_max_iter") = kDefaultMaxIter;
  m.def("solve_paths", &solve_paths, "solvers"_a, "penalties"_a, "side_by_side"_a, "threads"_a);
  py::class_<Options>(m, "Options", py::module_local())
      .def(py::init([](bool intercept, double tol, Index max_iter, const std::string& method,
                       bool refine, bool single) {
             static const std::map<std::string, Route> routes{
                 {"moments", Route::kMoments},
                 {"row-space", Route::kRowSpace},
                 {"conjugate-gradient", Route::kConjugateGradient},
                 {"svd", Route::kSvd},
                 {"proximal", Route::kProximal},
                 {"passes", Route::kPasses},
                 {"columns", Route::kColumns},
                 {"safe", Route::kSafe}};
             const auto named = routes.find(method);  // any other name leaves it to the planner
             return Options{intercept, tol,
                            max_iter,  named == routes.end() ? Route::kAuto : named->second,
                            refine,    single};
           }),
           "intercept"_a, "tol"_a, "max_iter"_a, "method"_a, "refine"_a, "single"_a)
      .def_readonly("intercept", &Options::intercept)
      .def_readonly("max_iter", &Options::max_iter);

  py::class_<PenaltySpec>(m, "Penalty", py::module_local())
      .def(py::init([](double l1, double l2, std::optional<Vector> factors, bool standardize,
                       bool positive) {
             return PenaltySpec{l1, l2, factors.value_or(Vector()), standardize, positive};
           }),
           "l1"_a, "l2"_a, "factors"_a, "standardize"_a, "positive"_a)
      .def_readonly("positive", &PenaltySpec::positive)
      .def(
          "of_columns",
          [](const PenaltySpec& spec, const Vector& variances) {
            Penalty penalty = spec.resolve(variances.size(), [&] { return variances; });
            return std::pair(std::move(penalty.l1), std::move(penalty.l2));
          },
          "variances"_a);

  py::class_<Fit>(m, "Fit", py::module_local())
      .def("outcome",
           [](py::handle self) {
             const Fit& f = self.cast<const Fit&>();
             const py::array_t<double, py::array::f_style> theta({f.theta.rows(), f.theta.cols()},
                                                                 f.theta.data(), self);
             std::vector<double> objectives, gaps;
             for (const Claim& claim : f.claims) {
               objectives.push_back(claim.objective);
               gaps.push_back(claim.gap);
             }
             return py::make_tuple(theta, f.solver, objectives, f.passes, gaps, f.iterations,
                                   f.converged, f.separable, f.single);
           })
      .def_readonly("rank", &Fit::rank)
      .def_readonly("row_products", &Fit::row_products);

  py::class_<Solver>(m, "Solver", py::module_local())
      .def(
          "start_from",
          [](Solver& solver, Matrix theta) {
            require_shape(theta, solver.outputs, solver.cols + 1);
            solver.start = std::move(theta);
          },
          "theta"_a)
      .def("solve", &solve, "penalty"_a, "threads"_a, "progress"_a)
      .def(
          "strongest_l1",
          [](Solver& solver, const PenaltySpec& shape, int threads) {
            return run(threads, [&] { return solver.strongest_l1(shape); });
          },
          "shape"_a, "threads"_a);

  py::class_<Regression, Solver>(m, "Regression", py::module_local())
      .def(py::init([](const HeldDataset* data, std::optional<Moments> moments,
                       const Options& options, std::optional<Matrix> basis) {
             require(data ? data->data.y != nullptr : moments.has_value(),
                     "Regression needs targets, or moments.");
             const Index cols = data ? data->data.cols() : moments->cols;
             require(!data || !moments ||
                         (moments->cols == cols && moments->targets() == data->data.y->cols),
                     "The moments are of other data.");
             if (basis) require_shape(*basis, cols, cols);
             return std::make_unique<Regression>(data ? std::optional(data->data) : std::nullopt,
                                                 std::move(moments), options,
                                                 basis.value_or(Matrix()));
           }),
           py::keep_alive<1, 2>(), "data"_a, "moments"_a, "options"_a, "basis"_a)
      .def(
          "row_products",
          [](Regression& solver, const PenaltySpec& penalty, int threads) {
            return run(threads, [&] { return solver.row_products(penalty); });
          },
          "penalty"_a, "threads"_a)
      .def("checked", &checked_fit, "theta"_a, "claims"_a, "name"_a, "iterations"_a, "converged"_a)
      .def("moments", [](const Regression& solver) { return solver.known_moments(); });
  m.def("suits_moments", [](const HeldDataset& d) { return suits_moments({d.data, 1}); }, "data"_a);
  m.def(
      "pays_side_by_side",
      [](double pass, Index count, Index threads) {
        return count > 0 && threads > 0 && pays_side_by_side(pass, count, threads);
      },
      "pass_cycles"_a, "count"_a, "threads"_a);

  py::class_<Glm, Solver>(m, "Glm", py::module_local())
      .def(
          py::init([](const HeldDataset& data, std::shared_ptr<Loss> loss, const Options& options) {
            require_exact(*loss);
            require_targets(data.data, *loss);
            return std::make_unique<Glm>(data.data, std::move(loss), options);
          }),
          py::keep_alive<1, 2>(), "data"_a, "loss"_a, "options"_a);
}

}  // namespace lineal
