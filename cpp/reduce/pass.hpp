// One threaded read of the data: scores of each tile, a function of them, and its products with X.
#pragma once

#include <functional>

#include "core/memory.hpp"
#include "design/dataset.hpp"
#include "design/tiles.hpp"

namespace lineal {

// Every line is padded to whole vectors with rows of weight 0. The scores are followed by room for
// as many lines again.
struct Tile {
  Selection rows;
  Index position;               // of its first row among the dataset's
  Lines<double> scores;         // the visitor replaces them with the residuals r
  Lines<double> curvature;      // c, which the visitor fills if `data` is not null
  Lines<const double> targets;  // no lines if the dataset has no y
  const double* weights;
  bool weighted;   // false if every weight is 1, or 0 in the padding
  double* totals;  // summed over the pass
  Tiles* x = nullptr;

  Index padded() const;

  // Between the scores and the tile's rows of a matrix that is dataset rows x outputs.
  void store_scores(Matrix& to) const;
  void add_scores(const Matrix& from, double scale = 1) const;
};

// The scratch space of a Tile.
class TileSpace {
 public:
  // Scores start at `intercept`, which may be null.
  Tile prepare(const Dataset& data, Selection rows, Index outputs, const double* intercept,
               bool curvature);

 private:
  Buffer<double> space_;
};

struct PassSums {
  Vector totals;
  Matrix gradient;   // r [X 1]
  Matrix first;      // c [X 1], with c summed over the outputs
  Matrix second;     // c [X*X 1], likewise
  Vector curvature;  // the sum of c for each output
};

class Pass {
 public:
  enum Want { kScores = 0, kGradient = 1, kDiagonal = 2 };
  using Visitor = std::function<void(const Tile&)>;

  // X is the data less `shift`, which may be empty.
  Pass(Dataset data, Vector shift, Index outputs, bool single = false);
  ~Pass();

  // Without coefficients, the scores are the intercept.
  void run(const Coefficients* w, const double* intercept, int want, const Visitor& visit,
           PassSums& sums);

  // Parameters and gradients are outputs x (columns + 1), with the intercept last.
  void run(const ConstMatrixRef& theta, int want, const Visitor& visit, PassSums& sums) {
    const Coefficients w{theta.data(), false, 1, theta.outerStride()};
    run(&w, theta.col(theta.cols() - 1).data(), want, visit, sums);
  }

  // From now on reads only `rows`, and meanwhile fetches the start of `next`.
  void select(Selection rows, Selection next) {
    data_.rows = rows;
    next_ = next;
  }

  Index totals;  // how many a tile has: by default one for each output

  const Dataset& data() const { return data_; }
  const Vector& shift() const { return shift_; }
  bool single() const { return single_; }
  Index outputs() const { return outputs_; }

 private:
  struct Worker;

  Dataset data_;
  Selection next_;
  Vector shift_;
  Index outputs_;
  bool single_;
  std::vector<Worker> workers_;
};

// Visits scores that are already known, rows x outputs, without reading X; returns the totals.
Vector for_each_tile(const Dataset& data, const Matrix& scores, const double* intercept,
                     const Pass::Visitor& visit);
// The same for scores that are the intercept alone, or zero if that is null.
Vector for_each_tile(const Dataset& data, Index outputs, const double* intercept,
                     const Pass::Visitor& visit);

// A rough count of the CPU cycles of one gradient pass.
double pass_cycles(const Dataset& data, Index outputs);

}  // namespace lineal
