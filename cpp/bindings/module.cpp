#include "bindings/bindings.hpp"
#include "core/cpu.hpp"
#include "core/errors.hpp"
#include "core/memory.hpp"
#include "kernels/simd.hpp"

namespace lineal {
namespace {

void bind_all(py::module_& m) {
  m.def("usable_levels", &usable_levels);
  m.def("require_memory", &require_memory, "size"_a, "purpose"_a);
  m.def("cgroup_memory_limit", &cgroup_memory_limit, "membership"_a, "mount"_a);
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
  bind_moments(m);
  bind_models(m);
  bind_solvers(m);
  bind_descent(m);
  bind_selection(m);
  bind_remote(m);
}

}  // namespace
}  // namespace lineal

PYBIND11_MODULE(LINEAL_MODULE, m) { lineal::bind_all(m); }
