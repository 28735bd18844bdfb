// The main loop of QuasiNewton: when to rebuild the preconditioner, and when to stop.
#include "solver/gap_estimate.hpp"
#include "solver/long_vectors.hpp"
#include "solver/smooth/lbfgs.hpp"
#include "solver/smooth/quasi_newton.hpp"

namespace lineal {

class QuasiNewton::Run {
 public:
  Run(QuasiNewton& solver, const Options& options, Aim aim)
      : s_(solver),
        objective_(solver.objective_),
        now_(solver.now_),
        options_(options),
        aim_(aim),
        pass_(1 / objective_.cycle_cost()),
        first_allowance_(std::max(kFirstAllowance, kSmallJob / pass_)),
        started_(objective_.passes - solver.spent_),
        lbfgs_(now_.theta.size(), Index(std::clamp(pass_ / (8.0 * now_.theta.size()), 5.0, 30.0))),
        age_(solver.preconditioner_ ? 1 : 0),
        effort_(solver.spent_ > 0 ? 4 : 1) {
    const double hessian =
        4 +
        objective_.curvature_cost(objective_.cols, objective_.exact_coupling()) * objective_.rows;
    patience_ = patience_before_safe_newton(now_.theta.size(), hessian * pass_) / pass_;
  }

  Fit descend(bool may_give_up) {
    if (!s_.preconditioner_) {
      rebuild(planned(first_allowance_));
    } else if (s_.spent_ > 0) {
      rebuild(plan());
    }
    for (;;) {
      choose_direction();
      if (stops()) return finish();
      const double passes = spent();
      const Plan next = next_plan();
      const bool refresh = should_refresh(next), far = is_far();
      const double length = slope_ > 0 ? s_.search_line(direction_, slope_, refresh) : 0;
      if (length == 0) {
        if (!recovers(passes)) return finish();
        continue;
      }
      accept(length);
      if (may_give_up && keeps_overshooting())
        return {.theta = {}, .solver = {}, .iterations = {iteration_}};
      if (!refresh) continue;
      const bool same_sample = seems_done_ && proof_.drifted;
      if (!same_sample && (!far || length < 0.5 || iteration_ > 6)) effort_ *= length < 0.2 ? 4 : 2;
      rebuild(same_sample ? plan() : next);
    }
  }

 private:
  static constexpr double kFirstAllowance = 12;  // passes that the first preconditioner may cost
  static constexpr double kFreeHessian = 0.6;    // passes, for one that comes with every gradient
  static constexpr Index kUnresolvedSteps = 3;   // for an ill-conditioned problem that seems done
  static constexpr Index kMostFailures = 4;      // of the line search

  const Plan& plan() const { return s_.preconditioner_->plan; }
  Plan planned(double allowance) const {
    return plan_preconditioner(objective_, allowance, effort_, options_.refine);
  }
  bool is_full() const { return plan().structure == Structure::kFull; }
  bool is_newton() const { return is_full() && age_ == 0 && plan().rows == objective_.rows; }
  bool is_far() const { return decrement_ > 0.02 * now_.value; }  // the curvature will change
  double spent() const { return objective_.passes - started_; }

  // By value, as the plan may be that of the preconditioner which this replaces.
  void rebuild(Plan due) {
    if (due.structure == Structure::kFull || !s_.preconditioner_ ||
        due.structure != plan().structure) {
      lbfgs_.clear();
    }
    s_.rebuild(due);
    built_ += due.cost;
    age_ = 0;
  }

  // Also estimates the gap, which only says when to look for a proof.
  void choose_direction() {
    lbfgs_.apply(*s_.preconditioner_, now_.sums.gradient, direction_);
    slope_ = inner(now_.sums.gradient, direction_);
    decrement_ = std::abs(slope_) / 2;
    contraction_ = decrement_ / earlier_decrement_;
    trusted_ = is_newton() || (is_full() && contraction_ < 0.03);
    gap_ = trusted_ ? (is_newton() ? 2 : 4) * decrement_
                    : std::max(5 * decrement_, history_.remaining(is_full() ? 1 : 3));
    allowed_ = options_.allowed_gap(now_.value, s_.null_loss_);
    if (decrement_ <= 1e-5 * allowed_) gap_ = std::min(gap_, allowed_);
    gap_ = std::min(gap_, now_.value);
    report_progress(now_.value, gap_);
    seems_done_ = gap_ <= allowed_;
    const bool cheap = is_full() ? plan().cost * pass_ < kSmallJob && polished_ < 2
                                 : pass_ < kSmallJob && polished_ < 5 + iteration_ / 2;
    polishes_ = options_.digits == Digits::kAll && gap_ > 1e-5 * allowed_ && cheap;
    polished_ += seems_done_;
    proof_ = {};
  }

  // Whether there is a proof of convergence, or of separation.
  bool concludes() {
    if (aim_ == Aim::kRough) return fit_.converged = true;
    const double estimate = gap_;
    proof_ = s_.prove(direction_, estimate, allowed_);
    gap_ = proof_.gap;
    fit_.converged = gap_ <= allowed_;
    if (proof_.short_step && is_full()) return fit_.converged;
    // No short step has proved that a minimum exists.
    if (fit_.converged || (estimate <= 1e-6 * now_.value && iteration_ >= next_search_)) {
      next_search_ = iteration_ + 10 + iteration_ / 2;
      fit_.separable = !proof_.unresolved && s_.finds_separation();
    }
    return fit_.converged || fit_.separable;
  }

  bool stops() {
    const bool at_limit = iteration_ >= options_.max_iter;
    const bool vanished = now_.value < 1e-9 * s_.null_loss_ && s_.l2_.isZero(0);
    if (vanished && (aim_ == Aim::kRough || iteration_ >= next_search_)) {
      next_search_ = iteration_ + 10;
      if ((fit_.separable = aim_ == Aim::kRough || s_.finds_separation())) return true;
    }
    if (seems_done_ && (!polishes_ || at_limit) && concludes()) {
      last_step_ = fit_.converged && trusted_ && slope_ > 0 && !at_limit && options_.tol <= 1e-4;
      return true;
    }
    if (at_limit) return true;
    if (proof_.unresolved && (s_.l2_.minCoeff() == 0 || ++unresolved_ > kUnresolvedSteps))
      return true;
    return fit_.stalled = !seems_done_ && spent() + built_ > patience_;
  }

  Plan next_plan() const {
    const Plan next = planned(first_allowance_ + 0.5 * spent());
    return next.structure < plan().structure ? plan() : next;
  }

  // Whether `next` costs less than the passes that it should save.
  bool should_refresh(const Plan& next) const {
    if (is_full() && next.cost < kFreeHessian) return true;
    if (seems_done_ && is_full() &&
        (polishes_ || proof_.stale || proof_.drifted || plan().cost < 2))
      return true;
    const double shrink = std::max(gap_ / allowed_, 2.0);
    const double remaining = !is_full() ? history_.iterations_to_shrink(shrink, 3)
                             : contraction_ < 1 && contraction_ > 0
                                 ? std::log(shrink) / -std::log(contraction_)
                                 : kInfinity;
    const double wait =
        next.structure == Structure::kFull
            ? next.cost / 3
            : std::max({2.0, next.cost * (next.structure == Structure::kDiagonal ? 4 : 0.5),
                        (s_.spent_ > 0 ? 0.3 : 0.75) * iteration_});
    return age_ + 1 >= wait && (is_far() || (iteration_ > 0 && remaining > next.cost + 2));
  }

  // After a failed line search, tries better arithmetic and a better model. False ends the run.
  bool recovers(double passes) {
    if (seems_done_ && polishes_ && concludes()) return false;
    if ((is_newton() && !s_.single_) || ++failures_ > kMostFailures) return false;
    if (s_.single_) {
      s_.single_ = objective_.use_single(false);
      s_.evaluate(now_, true);
    }
    lbfgs_.clear();
    effort_ *= 4;
    rebuild(planned(std::max(first_allowance_, 4 * passes)));
    return true;
  }

  void accept(double length) {
    const Point& trial = s_.trial_;
    const double by_slopes = length * (slope_ + inner(trial.sums.gradient, direction_)) / 2;
    history_.record(decrement_ < 1e-6 * now_.value ? by_slopes : now_.value - trial.value);
    lbfgs_.record(direction_, -length, now_.sums.gradient, trial.sums.gradient);
    std::swap(now_, s_.trial_);
    earlier_decrement_ = decrement_;
    ++iteration_;
    ++age_;
    overshoots_ += length < 0.1 && plan().structure != Structure::kDiagonal;
  }

  bool keeps_overshooting() const {
    return overshoots_ == 3 && plan().cost * pass_ > 30 * kSmallJob &&
           decrement_ > 1e-3 * now_.value;
  }

  Fit finish() {
    fit_.theta = now_.theta;
    // In float32 the rows' errors are independent, and the sum is better than each.
    const double error = s_.single_ ? roundoff_of(Dtype::f32) : 0;
    fit_.claims[0] = {now_.value, error * now_.value, gap_, s_.null_loss_,
                      magnitudes(now_.theta, s_.preconditioner_->sizes()).sum()};
    if (last_step_ && aim_ == Aim::kProof) s_.take_last_step(direction_, decrement_, proof_, fit_);
    fit_.solver = is_full() && plan().rows == objective_.rows ? "newton" : "lbfgs";
    s_.spent_ = spent();
    fit_.iterations[0] = iteration_;
    return std::move(fit_);
  }

  QuasiNewton& s_;
  Objective& objective_;
  Point& now_;
  const Options& options_;
  const Aim aim_;
  const double pass_, first_allowance_, started_;  // in cycles, passes and passes
  Lbfgs lbfgs_;
  GapEstimate history_;
  Index age_;                    // of the preconditioner, in iterations
  double effort_;                // its sample, over the usual one
  double patience_, built_ = 0;  // passes that this may take, and that preconditioners were worth
  Index iteration_ = 0, failures_ = 0, polished_ = 0, overshoots_ = 0, unresolved_ = 0;
  Index next_search_ = 0;  // the iteration at which to look for separation again

  // Of the present point.
  Matrix direction_;
  double slope_ = 0, decrement_ = 0, earlier_decrement_ = kInfinity, contraction_ = 0;
  double gap_ = kInfinity, allowed_ = 0;
  bool trusted_ = false;  // the decrement is a good guide to the gap
  bool seems_done_ = false, polishes_ = false, last_step_ = false;
  Proof proof_;
  Fit fit_;
};

Fit QuasiNewton::descend(const Options& options, Aim aim, bool may_give_up) {
  return Run(*this, options, aim).descend(may_give_up);
}

}  // namespace lineal
