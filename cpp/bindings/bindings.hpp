// What the binding files share. A binding makes views, releases the GIL and makes one call.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/functional.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/parallel.hpp"
#include "loss/loss.hpp"

namespace lineal {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;

// Views, with the Python objects whose memory they read.
struct HeldSource {
  std::shared_ptr<const Source> source;
  py::object owner;
};
struct HeldDataset {
  Dataset data;
  py::object owner;
};

// Of a HeldSource, or of a NumPy array that the caller keeps alive.
std::shared_ptr<const Source> source_of(py::handle object);

// Nothing that Python hands over is trusted to index memory. These raise ValueError.
void require(bool condition, const char* message);
void require_shape(const ConstMatrixRef& values, Index rows, Index cols);
void require_targets(const Dataset& data, const Loss& loss);
void require_exact(const Loss& loss);
void require_totals(const Vector& totals, const Loss& loss);

// Takes the GIL back for a thread that `run` released it on.
class HoldGil {
 public:
  HoldGil();
  ~HoldGil();
  HoldGil(const HoldGil&) = delete;

 private:
  PyThreadState* state_;
};

class ReleaseGil {
 public:
  ReleaseGil();
  ~ReleaseGil();
  ReleaseGil(const ReleaseGil&) = delete;
};

// Runs `work` without the GIL, on `threads` threads, until it ends or a signal's handler raises.
template <class Work>
auto run(int threads, Work&& work, const Session::Progress& progress = {}) {
  const ReleaseGil release;
  Session::Progress report;
  if (progress) {
    report = [&](double objective, double gap) {
      const HoldGil gil;
      progress(objective, gap);
    };
  }
  const Session session(
      threads,
      [] {
        const HoldGil gil;
        if (PyErr_CheckSignals()) throw py::error_already_set();
      },
      std::move(report));
  return work();
}

void bind_data(py::module_& m);
void bind_descent(py::module_& m);
void bind_moments(py::module_& m);
void bind_remote(py::module_& m);
void bind_selection(py::module_& m);
void bind_models(py::module_& m);
void bind_solvers(py::module_& m);

}  // namespace lineal
