#include "descent/stream.hpp"

#include "core/errors.hpp"
#include "descent/textbook.hpp"

namespace lineal {

Stream::Outcome Stream::advance(const Batches& batches, const PenaltySpec& spec,
                                std::span<const double> rates, bool normalise, Matrix& theta,
                                double* path) {
  constexpr Index kChecked = 256;
  const Dataset& data = batches.data;
  const double batch_weight = data.total_weight();
  rows += double(data.rows.count);
  weight += batch_weight;
  if (rates.empty() || spec.standardize) {
    const ColumnStatistics batch = column_statistics(data);
    if (statistics) {
      statistics->merge(batch);
    } else {
      statistics = batch;
    }
  }
  const Penalty penalty = spec.resolve(data.cols(), [&] { return statistics->variance; });
  const double mean_weight = normalise && weight > 0 ? weight / rows : 1;
  Outcome outcome{};
  if (rates.empty()) {
    AutomaticDescent descent(batches, *statistics, penalty, theta, mean_weight, visits);
    outcome.loss = descent.epoch(path);
    outcome.rate = descent.rate();
    theta = descent.result();
  } else {
    outcome.loss = textbook_steps(batches, 0, rates, penalty, mean_weight, theta, path);
    outcome.rate = rates[0];
  }
  visits += double(data.rows.count);
  if (!std::isfinite(outcome.loss) || !theta.allFinite()) throw NonFinite();
  outcome.penalty = penalty.value(theta);
  const auto [at_zero, sampled] = batches.sample_loss({}, kChecked);
  if (sampled == 0) return outcome;
  outcome.loss /= batch_weight;
  zero_loss += at_zero / sampled * batch_weight;
  if (!rates.empty()) {
    const double after = batches.sample_loss(theta, kChecked).first;
    outcome.growth = after > 0 ? after / std::max(at_zero, zero_loss / weight * sampled) : 0;
  }
  return outcome;
}

}  // namespace lineal
