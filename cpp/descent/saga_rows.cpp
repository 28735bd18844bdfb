// Steps that touch only their rows' non-zeros: sparse proximal SAGA (Pedregosa, Leblond and
// Lacoste-Julien, 2017). A column takes its share of the mean gradient and of the penalty when it
// is touched, multiplied by how rarely that happens.
#include "descent/saga.hpp"

namespace lineal {
namespace {

// All that a step needs of one column, side by side; for one output, in half a cache line.
template <int kOutputs>
class ColumnTable {
 public:
  struct Constants {
    double metric;
    float rarity, decay;  // decay = metric * rarity * l2
  };

  ColumnTable(Index outputs, Index cols) : outputs_(outputs), data_(cols * stride()) {}

  Index outputs() const { return kOutputs ? kOutputs : outputs_; }
  Constants get(Index j) const {
    return read<Constants>(reinterpret_cast<char*>(&data_[j * stride()]));
  }
  void set(Index j, Constants c) { std::memcpy(&data_[j * stride()], &c, sizeof c); }
  double* w(Index j) const { return &data_[j * stride() + 2]; }
  double* mean(Index j) const { return w(j) + outputs(); }

 private:
  Index stride() const { return 2 + 2 * outputs(); }
  Index outputs_;
  Buffer<double> data_;
};

}  // namespace

SagaByRows::SagaByRows(const DescentProblem& problem)
    : Saga(problem, false),
      rarity_(double(batches_.data.rows.count) * inverse_or_zero(stored_counts(batches_.data))) {
  if (shift_.size()) rarity_ = (shift_.array() != 0).select(1, rarity_);
}

template <int kOutputs, bool kThresholds>
double SagaByRows::row_steps(double* path) {
  const Index size = batches_.size;
  const Selection order = batches_.order();
  const double per_row = row_scale_ / double(order.count), remembered = table_.is_filled;
  ColumnTable<kOutputs> table(outputs_, cols_);
  const Index outputs = table.outputs();
  Vector threshold(kThresholds ? cols_ : 0);
  for (Index j = 0; j < cols_; ++j) {
    const double share = metric_[j] * rarity_[j];
    table.set(j, {metric_[j], float(rarity_[j]), float(share * penalty_.l2[j])});
    if (kThresholds) threshold[j] = share * penalty_.l1[j];
    std::copy_n(&theta_(0, j), outputs, table.w(j));
    std::copy_n(&table_.mean(0, j), outputs, table.mean(j));
  }
  const auto write = [&] {
    for (Index j = 0; j < cols_; ++j) {
      std::copy_n(table.w(j), outputs, &theta_(0, j));
      std::copy_n(table.mean(j), outputs, &table_.mean(0, j));
    }
    result_ = in_user_units(theta_);
  };

  Buffer<double> changes(size * outputs);
  double total = 0;
  batches_.feed(
      data_or_null(shift_), 0, order.count, [&](const RowReader& reader, Index at, Index loaded) {
        double rate = 0, step = 0;
        for (Index start = 0, steady = 0; start < loaded; start += size) {
          if (start >= steady) {  // a rate serves for some dozens of rows
            step = (rate = rate_at((at + start) / size)) / double(size);
            steady = start + 64;
          }
          const Index count = std::min(size, loaded - start);
          for (Index i = 0; i < count; ++i) {
            if (table_.residuals.size()) table_.expect(order, at + start + i);
            double* __restrict r = &changes[i * outputs];
            std::copy_n(&theta_(0, cols_), outputs, r);
            double norm = 0, score = 0;
            reader.row(start + i).for_each([&](Index j, double x) {
              norm += x * x * table.get(j).metric;
              if (kOutputs == 1) score += x * *table.w(j);
              for (Index k = 0; k < outputs && kOutputs != 1; ++k) r[k] += x * table.w(j)[k];
            });
            r[0] += score;
            const double weight = reader.weight(start + i);
            total += weight * batches_.loss->derive_row(r, reader.targets(start + i));
            for (Index k = 0; k < outputs; ++k) r[k] *= weight;
            correct(order[at + start + i], r, 1, norm, rate);
          }
          for (Index i = 0; i < count; ++i) {
            const double* __restrict r = &changes[i * outputs];
            const double first = r[0], scale = row_scale_;
            reader.held(start + i).for_each(
                [=, &table, cuts = threshold.data()](Index j, double x) {
                  const auto [metric, rarity, decay] = table.get(j);
                  const float z = float(step) * decay;
                  const double lost = z / (1 + z), drift = remembered * rarity;
                  double* __restrict w = table.w(j);
                  double* __restrict mean = table.mean(j);
                  for (Index k = 0; k < table.outputs(); ++k) {
                    const double change = (kOutputs == 1 ? first : r[k]) * x;
                    double next = w[k] - step * metric * (scale * change + drift * mean[k]);
                    if (kThresholds) next = soft_threshold(next, step * cuts[j]);
                    w[k] = next - lost * next;
                    mean[k] += per_row * change;
                  }
                });
            for (Index k = 0; k < outputs; ++k) {
              double& mean = table_.mean(k, cols_);
              theta_(k, cols_) -= step * metric_[cols_] * (row_scale_ * r[k] + remembered * mean);
              mean += per_row * r[k];
            }
          }
          if (!path) continue;
          write();
          path = std::copy_n(result_.data(), result_.size(), path);
        }
      });
  write();
  return total;
}

double SagaByRows::sweep(double* path) {
  const bool thresholds = !penalty_.l1.isZero(0);
  if (outputs_ == 1) return thresholds ? row_steps<1, true>(path) : row_steps<1, false>(path);
  return thresholds ? row_steps<0, true>(path) : row_steps<0, false>(path);
}

}  // namespace lineal
