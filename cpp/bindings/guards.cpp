// What keeps a call from Python from crashing the process.
#include <thread>

#include "bindings/bindings.hpp"

namespace lineal {
namespace {

thread_local PyThreadState* released_state = nullptr;

// Once Python is exiting, it ends a thread that asks for the GIL by unwinding its stack, which
// aborts the process at the first destructor. Such a thread waits for the end instead, as it does
// from Python 3.14 on.
void take_gil(PyThreadState* state) {
  struct WaitForExit {
    bool returned = false;
    ~WaitForExit() {
      while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(state);
  guard.returned = true;
}

}  // namespace

ReleaseGil::ReleaseGil() { released_state = PyEval_SaveThread(); }
ReleaseGil::~ReleaseGil() { take_gil(std::exchange(released_state, nullptr)); }

HoldGil::HoldGil() : state_(std::exchange(released_state, nullptr)) {
  if (state_) take_gil(state_);
}
HoldGil::~HoldGil() {
  if (state_) released_state = PyEval_SaveThread();
}

void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

void require_shape(const ConstMatrixRef& values, Index rows, Index cols) {
  require(values.rows() == rows && values.cols() == cols,
          "An array's shape does not match the data's.");
}

void require_exact(const Loss& loss) {
  require(loss.suits_exact_solvers(), "The exact solvers need one smooth loss, which this is not.");
}

void require_totals(const Vector& totals, const Loss& loss) {
  require_exact(loss);
  require_shape(totals, loss.totals({}).size(), 1);
}

void require_targets(const Dataset& data, const Loss& loss) {
  require(data.y && (loss.is_quadratic()    ? data.y->cols == loss.outputs
                     : loss.reads_classes() ? data.y->cols == 1
                                            : data.y->cols > 0),
          "y does not match the loss.");
  if (!loss.reads_classes()) return;
  // One sigmoid tells its class from any number of others.
  const double classes = loss.outputs > 1 ? double(loss.outputs) : 0x1p31;
  constexpr Index kRows = 1024;
  double codes[kRows];
  for (Index at = 0; at < data.rows.count; at += kRows) {
    const Selection rows = data.rows.slice(at, std::min(kRows, data.rows.count - at));
    data.y->copy(rows, Selection::all(1), nullptr, Block<double>{codes, 1, kRows});
    const Eigen::Map<const Eigen::ArrayXd> code(codes, rows.count);
    require(code.minCoeff() >= 0 && code.maxCoeff() < classes && !std::isnan(code.sum()),
            "A class code is out of range.");
  }
}

}  // namespace lineal
