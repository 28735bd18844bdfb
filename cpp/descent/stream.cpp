#include "descent/stream.hpp"

#include "core/errors.hpp"

namespace lineal {

Stream::Outcome Stream::advance(const Batches& batches, const PenaltySpec& spec, Steps steps,
                                bool normalise, Matrix& theta) {
  constexpr Index kChecked = 256;
  const Dataset& data = batches.data;
  const double batch_weight = data.total_weight();
  rows += double(data.rows.count);
  weight += batch_weight;
  ColumnStatistics so_far;
  if (steps.rates.empty() || spec.standardize) {
    const ColumnStatistics batch = column_statistics(data);
    if (statistics) {
      statistics->merge(batch);
    } else {
      statistics = batch;
    }
    so_far = statistics->without_rounding(roundoffs(*data.x));
  }
  const Penalty penalty = spec.resolve(data.cols(), [&] { return so_far.variance; });
  steps.mean_weight = normalise && weight > 0 ? weight / rows : 1;
  Outcome outcome{};
  if (steps.rates.empty()) {
    const auto descent =
        AutomaticDescent::of({batches, so_far, penalty, theta, steps.mean_weight, visits});
    outcome.loss = descent->epoch(steps.path);
    outcome.rate = descent->rate();
    theta = descent->result();
  } else {
    outcome.loss = textbook_steps(batches, steps, penalty, parameters_of(theta));
    outcome.rate = steps.rates[0];
  }
  visits += double(data.rows.count);
  if (!std::isfinite(outcome.loss) || !all_finite(flat(theta))) throw NonFinite();
  outcome.penalty = penalty.value(theta);
  const auto [at_zero, sampled] = batches.sample_loss(Matrix(), kChecked);
  if (sampled == 0) return outcome;
  outcome.loss /= batch_weight;
  zero_loss += at_zero / sampled * batch_weight;
  if (!steps.rates.empty()) {
    const double after = batches.sample_loss(theta, kChecked).first;
    outcome.growth = after > 0 ? after / std::max(at_zero, zero_loss / weight * sampled) : 0;
  }
  return outcome;
}

}  // namespace lineal
