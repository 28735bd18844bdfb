// Data in other processes: Python merges what each part's LocalObjective gives.
#include "bindings/bindings.hpp"
#include "linalg/triangular.hpp"
#include "reduce/gram.hpp"
#include "solver/glm.hpp"

namespace lineal {
namespace {

// The names of a request say what is wanted:
//   want                    Objective::evaluate, and with `row_metric` the longest row too
//   columns, pairs, damping Objective::curvature
//   totals                  Loss::totals of all parts; without them, the answer has this part's
//   coordinates, steps, v   Objective::hessian_root, reach and margins
// The answer's `root` merges by merged_roots, its `largest` by the maximum, and the rest by adding.
py::dict part_sums(const HeldDataset& part, std::shared_ptr<Loss> loss, const py::dict& request,
                   int threads) {
  const auto given = [&]<class T>(const char* name, T otherwise) {
    return request.contains(name) ? request[name].cast<T>() : otherwise;
  };
  const Index cols = part.data.cols(), outputs = loss->outputs;
  const Matrix theta = given("theta", Matrix(outputs, cols + 1)), v = given("v", Matrix());
  const Matrix steps = given("steps", Matrix());
  const Vector shift = given("shift", Vector()), row_metric = given("row_metric", Vector());
  Vector totals = given("totals", Vector());
  const double damping = given("damping", 0.0);
  const int want = given("want", -1);
  const bool pairs = given("pairs", false), curvature = request.contains("columns");
  const Indices columns = given("columns", Indices());
  std::vector<Coordinate> coordinates;
  for (const auto& [k, j] : given("coordinates", std::vector<std::pair<Index, Index>>())) {
    require(k >= kEveryOutput && k < outputs && j >= 0 && j <= cols, "No such coefficient.");
    coordinates.push_back({k, j});
  }
  require_exact(*loss);
  require_targets(part.data, *loss);
  require_shape(theta, outputs, cols + 1);
  if (v.size()) require_shape(v, outputs, cols + 1);
  if (steps.size()) require_shape(steps, round_up(steps.rows(), outputs), cols + 1);
  if (shift.size()) require_shape(shift, cols, 1);
  if (row_metric.size()) require_shape(row_metric, cols, 1);
  if (totals.size()) require_totals(totals, *loss);
  require(std::ranges::all_of(columns, [=](Index j) { return j >= 0 && j < cols; }),
          "No such column.");

  PassSums sums;
  std::vector<Matrix> products;
  Matrix root;
  Vector largest;
  run(threads, [&] {
    LocalObjective objective(part.data, loss, shift);
    if (totals.size() == 0) totals = objective.totals;
    objective.totals = totals;
    objective.knows_constant = true;
    objective.damping = damping;
    objective.row_metric = row_metric;
    objective.measures_rows = row_metric.size();
    if (want >= 0) objective.evaluate(theta, want, sums);
    if (row_metric.size()) largest.setConstant(1, objective.longest_row);
    if (curvature) {
      products =
          objective.curvature(theta, Selection::of(columns).slice(0, Index(columns.size())),
                              pairs ? Coupling::kEachPair : Coupling::kEachOutput, objective.rows);
    }
    if (!coordinates.empty()) root = objective.hessian_root(theta, coordinates);
    if (steps.size()) largest = objective.reach(steps, {});
    if (v.size()) {
      MarginSums margins = objective.margins(theta, v);
      sums.gradient = std::move(margins.gradient);
      largest.resize(2);
      largest << margins.gain, margins.loss;
    }
  });
  return py::dict("totals"_a = sums.totals, "gradient"_a = sums.gradient, "first"_a = sums.first,
                  "second"_a = sums.second, "curvature"_a = sums.curvature,
                  "products"_a = py::array(py::cast(products)), "root"_a = root,
                  "largest"_a = largest, "loss_totals"_a = totals);
}

Matrix merged_roots(Matrix root, Matrix other) {
  require_shape(root, other.cols(), other.cols());
  absorb_rows(root, other);
  return root;
}

// A pass costs its reading above all, so a Hessian that is cheap beside that comes with every
// gradient, and each pass is a Newton step.
class RemoteObjective final : public Objective {
 public:
  using Sums = std::function<py::dict(py::dict request)>;

  // `known` are statistics that cost nothing, and need not have the classes' weights.
  RemoteObjective(Sums sums, std::function<ColumnStatistics()> statistics,
                  const ColumnStatistics& known, std::shared_ptr<const Loss> loss, Index rows,
                  Vector roundoff, bool intercept, std::optional<Vector> known_totals)
      : sums_(std::move(sums)), read_statistics_(std::move(statistics)) {
    this->loss = std::move(loss);
    this->rows = rows;
    cols = known.mean.size();
    this->roundoff = std::move(roundoff);
    totals = known_totals ? *known_totals : ask(py::dict())["loss_totals"].cast<Vector>();
    require_totals(totals, *this->loss);
    if (intercept) shift = known.far_means();
    row_metric =
        known.variance.unaryExpr([](double v) { return v > 1e-30 && v < 1e30 ? 1 / v : 1; });
    const double size = double(sets(exact_coupling())) * cols * cols;
    fused_ = size < 4e6 && product_cycles(cols, exact_coupling()) * rows * cycle_cost() < 3;
  }

  Matrix hessian_root(const Matrix& theta, const std::vector<Coordinate>& coordinates) override {
    std::vector<std::pair<Index, Index>> pairs;
    for (const auto [k, j] : coordinates) pairs.emplace_back(k, j);
    const HoldGil gil;
    return ask(py::dict("theta"_a = theta, "coordinates"_a = pairs))["root"].cast<Matrix>();
  }

  Vector reach(const Matrix& steps, const std::optional<Dataset>&) override {
    const HoldGil gil;
    return ask(py::dict("steps"_a = steps))["largest"].cast<Vector>();
  }

  MarginSums margins(const Matrix& theta, const Matrix& v) override {
    const HoldGil gil;
    const py::dict found = ask(py::dict("theta"_a = theta, "v"_a = v));
    const Vector largest = found["largest"].cast<Vector>();
    return {found["gradient"].cast<Matrix>(), largest[0], largest[1]};
  }

  const ColumnStatistics& statistics() override {
    if (!statistics_) {
      const HoldGil gil;
      statistics_ = read_statistics_();
    }
    return *statistics_;
  }

  double cycle_cost() const override {
    return 1 / (double(rows) * cols * (kRemoteEntry + kDenseEntryPerOutput * outputs()) +
                kRemotePassOverhead);
  }

  double curvature_cost(Index columns, Coupling coupling) const override {
    return fused_ ? 1e-3 / rows : 1.0 / rows + product_cycles(columns, coupling) * cycle_cost();
  }

 private:
  void sum_rows(const Matrix& theta, int want, PassSums& sums) override {
    const HoldGil gil;
    const bool fused = fused_ && (want & Pass::kGradient), measure = std::isinf(longest_row);
    py::dict request("theta"_a = theta, "want"_a = want);
    if (fused) ask_for_products(request, Selection::all(cols), exact_coupling());
    if (measure) request["row_metric"] = row_metric;
    const py::dict found = ask(request);
    sums = {found["totals"].cast<Vector>(), found["gradient"].cast<Matrix>(),
            found["first"].cast<Matrix>(), found["second"].cast<Matrix>(),
            found["curvature"].cast<Vector>()};
    if (measure) longest_row = found["largest"].cast<Vector>()[0];
    if (!fused) return;
    cached_ = found["products"].cast<std::vector<Matrix>>();
    cached_at_ = theta;
  }

  std::vector<Matrix> cross_products(const Matrix& theta, Selection columns, Coupling coupling,
                                     Index) override {
    if (fused_ && damping == 0 && coupling == exact_coupling() && cached_at_.size() &&
        theta == cached_at_) {
      Indices picked = listed(columns);
      picked.push_back(cols);
      std::vector<Matrix> result;
      for (const Matrix& whole : cached_) result.push_back(whole(picked, picked));
      return result;
    }
    const HoldGil gil;
    py::dict request("theta"_a = theta);
    ask_for_products(request, columns, coupling);
    request["damping"] = damping;
    return ask(request)["products"].cast<std::vector<Matrix>>();
  }

  static Indices listed(Selection columns) {
    Indices list(columns.count);
    for (Index j = 0; j < columns.count; ++j) list[j] = columns[j];
    return list;
  }

  static void ask_for_products(py::dict& request, Selection columns, Coupling coupling) {
    request["columns"] = listed(columns);
    request["pairs"] = coupling == Coupling::kEachPair;
  }

  double product_cycles(Index columns, Coupling coupling) const {
    return dense_gram_cycles(columns + 1.0, sets(coupling));
  }

  py::dict ask(py::dict request) {
    ++passes;
    request["shift"] = shift;
    request["totals"] = totals;
    return sums_(request);
  }

  Sums sums_;
  std::function<ColumnStatistics()> read_statistics_;
  std::optional<ColumnStatistics> statistics_;
  bool fused_;
  Matrix cached_at_;
  std::vector<Matrix> cached_;
};

}  // namespace

void bind_remote(py::module_& m) {
  m.def("part_sums", &part_sums, "part"_a, "loss"_a, "request"_a, "threads"_a);
  m.def("merged_roots", &merged_roots, "root"_a, "other"_a);
  m.def(
      "remote_glm",
      [](RemoteObjective::Sums sums, std::function<ColumnStatistics()> statistics,
         const ColumnStatistics& known, std::shared_ptr<Loss> loss, Index rows, Vector roundoff,
         std::optional<Vector> totals, const Options& options) {
        require_shape(roundoff, known.mean.size(), 1);
        return std::make_unique<Glm>(
            std::make_shared<RemoteObjective>(std::move(sums), std::move(statistics), known,
                                              std::move(loss), rows, std::move(roundoff),
                                              options.intercept, std::move(totals)),
            options);
      },
      "sums"_a, "statistics"_a, "known"_a, "loss"_a, "rows"_a, "roundoff"_a, "totals"_a,
      "options"_a);
}

}  // namespace lineal
