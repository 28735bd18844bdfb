// Data in other processes: Python sums what each part's LocalObjective gives.
#include "bindings/bindings.hpp"
#include "data/gram.hpp"
#include "solver/classification.hpp"

namespace lineal {
namespace {

// Every entry adds up over parts.
py::dict part_sums(const HeldDataset& part, std::shared_ptr<Loss> loss,
                   std::tuple<Vector, Matrix, int, std::optional<Indices>, bool> request,
                   int threads) {
  auto& [shift, theta, want, columns, pairs] = request;
  PassSums sums;
  std::vector<Matrix> products;
  run(threads, [&] {
    LocalObjective objective(part.data, loss, std::move(shift));
    if (want) objective.evaluate(theta, want, sums);
    if (!columns) return;
    products =
        objective.curvature(theta, Selection::of(*columns).slice(0, Index(columns->size())),
                            pairs ? Coupling::kEachPair : Coupling::kEachOutput, objective.rows);
  });
  return py::dict("totals"_a = sums.totals, "gradient"_a = sums.gradient, "first"_a = sums.first,
                  "second"_a = sums.second, "curvature"_a = sums.curvature,
                  "products"_a = py::array(py::cast(products)));
}

// A pass costs its reading above all, so a Hessian that is cheap beside that comes with every
// gradient, and each pass is a Newton step.
class RemoteObjective final : public Objective {
 public:
  using Sums = std::function<py::dict(const Matrix& theta, int want, std::optional<Indices> columns,
                                      bool pairs)>;

  RemoteObjective(Sums sums, std::function<ColumnStatistics()> statistics,
                  std::shared_ptr<const Loss> loss, Index rows, Index cols, Vector shift,
                  Vector class_weight)
      : sums_(std::move(sums)), read_statistics_(std::move(statistics)) {
    this->loss = std::move(loss);
    this->rows = rows;
    this->cols = cols;
    this->shift = std::move(shift);
    this->class_weight = std::move(class_weight);
    const double size = double(sets(exact_coupling())) * cols * cols;
    fused_ = size < 4e6 && product_cycles(cols, exact_coupling()) * rows * cycle_cost() < 3;
  }

  void evaluate(const Matrix& theta, int want, PassSums& sums) override {
    const py::gil_scoped_acquire acquire;
    const py::dict found = request(theta, want, Selection::all(cols), exact_coupling(), fused_);
    sums = {found["totals"].cast<Vector>(), found["gradient"].cast<Matrix>(),
            found["first"].cast<Matrix>(), found["second"].cast<Matrix>(),
            found["curvature"].cast<Vector>()};
    if (!fused_) return;
    cached_ = found["products"].cast<std::vector<Matrix>>();
    cached_at_ = theta;
  }

  std::vector<Matrix> curvature(const Matrix& theta, Selection columns, Coupling coupling,
                                Index) override {
    if (fused_ && coupling == exact_coupling() && cached_at_.size() && theta == cached_at_) {
      Indices picked = listed(columns);
      picked.push_back(cols);
      std::vector<Matrix> result;
      for (const Matrix& whole : cached_) result.push_back(whole(picked, picked));
      return result;
    }
    const py::gil_scoped_acquire acquire;
    return request(theta, Pass::kScores, columns, coupling, true)["products"]
        .cast<std::vector<Matrix>>();
  }

  const ColumnStatistics& statistics() override {
    if (!statistics_) statistics_ = read_statistics_();
    return *statistics_;
  }

  double cycle_cost() const override {
    return 1 / (double(rows) * cols * (15 + 0.3 * outputs()) + 1e8);
  }

  double curvature_cost(Index columns, Coupling coupling) const override {
    return fused_ ? 1e-3 / rows : 1.0 / rows + product_cycles(columns, coupling) * cycle_cost();
  }

 private:
  static Indices listed(Selection columns) {
    Indices list(columns.count);
    for (Index j = 0; j < columns.count; ++j) list[j] = columns[j];
    return list;
  }

  double product_cycles(Index columns, Coupling coupling) const {
    return dense_gram_cycles(columns + 1.0, sets(coupling));
  }

  py::dict request(const Matrix& theta, int want, Selection columns, Coupling coupling,
                   bool products) {
    ++passes;
    return sums_(theta, want, products ? std::optional(listed(columns)) : std::nullopt,
                 coupling == Coupling::kEachPair);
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
  m.def("part_sums", &part_sums);
  m.def("remote_classification", [](RemoteObjective::Sums sums,
                                    std::function<ColumnStatistics()> statistics,
                                    std::shared_ptr<Loss> loss, Index rows, Index cols,
                                    Vector shift, Vector class_weight, const Options& options) {
    return std::make_unique<Classification>(
        std::make_shared<RemoteObjective>(std::move(sums), std::move(statistics), std::move(loss),
                                          rows, cols, std::move(shift), std::move(class_weight)),
        options);
  });
}

}  // namespace lineal
