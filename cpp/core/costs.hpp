// The cost model that routes are chosen by: rough counts of CPU cycles on one core with AVX2 or
// better. No choice reads a clock, so a fit is repeatable. plan/planner.hpp makes the choices.
#pragma once

namespace lineal {

// Below this, about a millisecond, more digits or an exact method are as good as free.
constexpr double kSmallJob = 3e6;

// For each stored entry of a gradient pass, and for each row and output.
constexpr double kSparseEntry = 4, kSparseEntryPerOutput = 1;  // bound by gathers and scatters
constexpr double kDoubleEntry = 1.8, kSingleEntry = 1;         // bound by memory
constexpr double kDenseEntryPerOutput = 0.3;                   // bound by multiply-adds
constexpr double kLossOfScore = 12;
constexpr double kLocalPassOverhead = 2000;

// A pass over Dask partitions reads and converts them, after about 30 ms in the scheduler.
constexpr double kRemoteEntry = 15, kRemotePassOverhead = 1e8;

// A Cholesky factorisation is n^3 / 6 multiply-adds, at about four a cycle.
constexpr double cholesky_cycles(double n) { return n * n * n / 24; }

// A Hessian's factorisation is counted cheaper: it is blocked, and runs on every thread.
constexpr double kHessianDiscount = 2.0 / 3;

// A fold or a point of a path also copies, scales and checks its matrix.
constexpr double kRefactorisation = 3;

// For each entry of a square matrix: to assemble and scale one of columns, one of rows, and the
// model of a safe Newton step.
constexpr double kGramEntry = 12, kRowProductEntry = 20, kSafeModelEntry = 100;

// The peak memory of a direct solve, in bytes for each entry of its square matrix.
constexpr double kSquareBytes = 40;

}  // namespace lineal
