// Threaded loops over parameter vectors, which can have millions of entries.
#pragma once

#include "core/parallel.hpp"
#include "core/types.hpp"

namespace lineal {

// The sum of body(begin, length) over segments of [0, size), in a fixed order.
template <class T, class Body>
T sum_segments(Index size, double cycles_each, T zero, Body&& body) {
  const Index tasks = task_count(size * cycles_each);
  if (tasks == 1) return body(Index{0}, size);
  std::vector<T> parts(tasks, zero);
  parallel_ranges(size, tasks,
                  [&](Index t, Index begin, Index end) { parts[t] = body(begin, end - begin); });
  for (const T& part : parts) zero += part;
  return zero;
}

inline double inner(const Matrix& a, const Matrix& b) {
  return sum_segments(a.size(), 1, 0.0, [&](Index at, Index n) {
    return flat(a).segment(at, n).dot(flat(b).segment(at, n));
  });
}

// out = a + scale * b
inline void combine(Matrix& out, const Matrix& a, double scale, const Matrix& b) {
  out.resize(a.rows(), a.cols());
  parallel_segments(a.size(), 1, [&](Index at, Index n) {
    flat(out).segment(at, n) = flat(a).segment(at, n) + scale * flat(b).segment(at, n);
  });
}

// Adds the L2 penalty's gradient to `gradient`, and returns its value for each output.
inline Vector add_ridge(const Vector& l2, const Matrix& theta, Matrix& gradient) {
  const Index outputs = theta.rows();
  return sum_segments(l2.size(), 2.0 * outputs, Vector(Vector::Zero(outputs)),
                      [&](Index at, Index n) {
                        Vector total = Vector::Zero(outputs);
                        if (outputs == 1) {
                          const auto w = flat(theta).segment(at, n);
                          flat(gradient).segment(at, n) += l2.segment(at, n).cwiseProduct(w);
                          total[0] = l2.segment(at, n).dot(w.cwiseAbs2());
                        }
                        for (Index j = at; outputs > 1 && j < at + n; ++j) {
                          gradient.col(j) += l2[j] * theta.col(j);
                          total += l2[j] * theta.col(j).cwiseAbs2();
                        }
                        return Vector(total / 2);
                      });
}

}  // namespace lineal
