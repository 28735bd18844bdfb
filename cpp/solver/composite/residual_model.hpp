// A quadratic model kept as the change in the rows' residuals: a coordinate step costs one column
// of the data, and no Hessian is formed.
#pragma once

#include <optional>
#include <span>

#include "solver/composite/gram_model.hpp"

namespace lineal {

// The rows' second derivatives at the model's centre: diag(h) for independent outputs, and
// diag(h) - h p' for softmax, where h = weight * p.
struct RowCurvature {
  Matrix h;           // rows x outputs; empty is all ones
  Matrix unweighted;  // p, unless that is h
  Index rows = 0, outputs = 1;
  bool softmax = false;

  const Matrix& p() const { return unweighted.size() ? unweighted : h; }
};

class ResidualModel {
 public:
  struct Term {
    Line x;
    Index output;
    double sum = 0, squares = -1;  // of x, weighted by h, if known: then for every term
  };

  // `intercept_gradient` is empty if there are no intercepts.
  ResidualModel(std::vector<Term> terms, const RowCurvature& rows, const Vector& w,
                const Vector& gradient, const Vector& intercept_gradient);

  // With d the change in the scores: h d for each output; for softmax, p . d; the intercepts'
  // share.
  Vector state;
  double epoch_cycles = 0;

  double curvature(Index i) const { return diagonal_[i]; }
  double start_gradient(Index i) const { return start_gradient_[i]; }
  double gradient(Index i, const Vector& at) const { return start_gradient_[i] + product(i, at); }
  void move(Index i, double delta, Vector& at) const { move(i, {&delta, 1}, at); }
  void tilt(Index i, double slope) { start_gradient_[i] += slope; }
  double value(const Vector& w, const Vector& at) const;
  double polish(Subproblem&, double) { return 0; }

  // Softmax couples the classes of one column so tightly that steps on them one by one crawl. So a
  // long column's terms are solved for together, when the turn of the first of them comes. Returns
  // whether any moved.
  bool in_block(Index i) const { return !blocks_.empty() && blocks_[i].has_value(); }
  bool step_block(Index i, Subproblem& problem, DualityGap& gap);

  const Intercepts& intercepts() const { return *intercepts_; }

  // The Hessian that this model stands for, with the intercepts minimised out.
  Matrix hessian() const;
  // What that costs, in epochs, if the columns are sparse.
  double epochs_of_sparse_hessian() const;

 private:
  bool starts_column(Index i) const {
    return i == 0 || terms_[i].x.value != terms_[i - 1].x.value ||
           terms_[i].x.count != terms_[i - 1].x.count;
  }
  Matrix hessian_by_columns() const;
  Matrix hessian_by_rows() const;
  void weigh(Index first, Index end, Matrix& cross, Buffer<double>& space);
  // Some of a column's entries. If they are dense, the first is of `row`.
  struct Stretch {
    Line x;
    Index row;
  };
  double product(Index i, Stretch part, const Vector& at) const;
  void move(Index i, Stretch part, double delta, Vector& to) const;

  // For the terms from `first` on, which share a column.
  void products(Index first, std::span<double> out, const Vector& at) const;
  void move(Index first, std::span<const double> deltas, Vector& to) const;
  double product(Index i, const Vector& at) const {
    double result;
    products(i, {&result, 1}, at);
    return result;
  }

  const std::vector<Term> terms_;
  const RowCurvature& rows_;
  const Index mixed_at_, intercepts_at_;  // offsets into the state
  Vector start_, start_gradient_, diagonal_;
  std::optional<Intercepts> intercepts_;
  // For each term of softmax that is in a block. The first has its Hessian, and the others an empty
  // one.
  std::vector<std::optional<Matrix>> blocks_;
};

}  // namespace lineal
