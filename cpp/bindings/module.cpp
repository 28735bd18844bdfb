#include "bindings/bindings.hpp"
#include "core/errors.hpp"
#include "core/memory.hpp"
#include "kernels/simd.hpp"

namespace lineal {
namespace {

// The levels that this CPU and its operating system can run, best first.
std::vector<std::string> usable_levels() {
  std::vector<std::string> levels;
#if defined(__x86_64__) || defined(_M_X64)
  const auto cpu = xsimd::available_architectures();
  if (cpu.avx512bw && cpu.avx512dq && cpu.avx512cd) levels.push_back("v4");
  if (cpu.fma3_avx2) levels.push_back("v3");
#endif
  levels.push_back("baseline");
  return levels;
}

void bind_all(py::module_& m) {
  m.def("usable_levels", &usable_levels);
  m.def("require_memory", &require_memory);
  m.attr("compiler") = LINEAL_COMPILER;
  m.attr("simd") = xsimd::default_arch::name();
  m.attr("eigen") =
      py::str("{}.{}.{}").format(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
  py::register_local_exception<NonFinite>(m, "NonFinite", PyExc_ValueError);
  py::register_local_exception<Underflow>(m, "Underflow", PyExc_ValueError);
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const OutOfMemory& e) {
      py::set_error(PyExc_MemoryError, e.what());
    }
  });
  bind_data(m);
  bind_models(m);
  bind_solvers(m);
  bind_descent(m);
  bind_selection(m);
  bind_remote(m);
}

}  // namespace
}  // namespace lineal

PYBIND11_MODULE(LINEAL_MODULE, m) { lineal::bind_all(m); }
