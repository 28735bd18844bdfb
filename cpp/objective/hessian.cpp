#include "objective/hessian.hpp"

namespace lineal {

Matrix assemble_hessian(const std::vector<Matrix>& products, Coupling coupling, Index outputs,
                        const std::vector<Coordinate>& coordinates) {
  // diag(p) - p p' is the sum over pairs of p_a p_b (e_a - e_b) (e_a - e_b)'.
  const bool pairs = coupling == Coupling::kEachPair;
  std::vector<Matrix> own(pairs ? outputs : 0,
                          Matrix::Zero(products[0].rows(), products[0].cols()));
  std::vector<const Matrix*> block(outputs * outputs);
  for (Index a = 0, set = 0; a < outputs; ++a) {
    block[a * outputs + a] = pairs ? &own[a] : &products[a];
    for (Index b = a + 1; pairs && b < outputs; ++b, ++set) {
      block[a * outputs + b] = block[b * outputs + a] = &products[set];
      own[a] += products[set];
      own[b] += products[set];
    }
  }
  Matrix hessian(coordinates.size(), coordinates.size());
  for (Index j = 0; const Coordinate& right : coordinates) {
    for (Index i = 0; const Coordinate& left : coordinates) {
      const Matrix* from = block[right.output * outputs + left.output];
      const double value = from ? (*from)(left.column, right.column) : 0;
      hessian(i++, j) = left.output == right.output ? value : -value;
    }
    ++j;
  }
  return hessian;
}

Vector mend_rare_columns(std::vector<Matrix>& products, Coupling coupling, Selection columns,
                         const PassSums& all_rows) {
  const Index last = columns.count;
  const double total = all_rows.curvature.sum(), copies = coupling == Coupling::kEachPair ? 2 : 1;
  double sampled_total = 0;
  for (const Matrix& m : products) sampled_total += copies * m(last, last);
  Vector added = Vector::Zero(last);
  if (!(total > 0 && sampled_total > 0)) return added;
  for (Index j = 0; j < last; ++j) {
    const double mean = all_rows.first(0, columns[j]) / total;
    const double spread = all_rows.second(0, columns[j]) - total * mean * mean;
    double sampled = 0;
    for (const Matrix& m : products) {
      sampled += copies * (m(j, j) - 2 * mean * m(last, j) + mean * mean * m(last, last));
    }
    if (sampled < spread / 2 || sampled > 3 * spread) added[j] = std::max(spread, 0.0);
    for (Matrix& m : products) {
      if (sampled < spread / 2) {
        m(j, j) += (spread - sampled) * m(last, last) / sampled_total;
      } else if (sampled > 3 * spread && spread > 0) {  // shrinks the column towards its mean
        const double keep = std::sqrt(2 * spread / sampled);
        m.col(j) = keep * m.col(j) + (1 - keep) * mean * m.col(last);
        m.row(j) = keep * m.row(j) + (1 - keep) * mean * m.row(last);
      }
    }
  }
  return added;
}

}  // namespace lineal
