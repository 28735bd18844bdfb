#include "core/cpu.hpp"

#ifdef _M_X64
#include <intrin.h>

#include <xsimd/xsimd.hpp>
#endif

namespace lineal {

std::vector<std::string> usable_levels() {
  bool v3 = false, v4 = false;
#if defined(_M_X64)
  constexpr unsigned kBmi = 1u << 3 | 1u << 8, kAvx512Vl = 1u << 31;
  int registers[4];
  __cpuidex(registers, 7, 0);
  const auto cpu = xsimd::available_architectures();
  v3 = cpu.fma3_avx2 && (unsigned(registers[1]) & kBmi) == kBmi;
  v4 = v3 && cpu.avx512bw && cpu.avx512dq && cpu.avx512cd && (unsigned(registers[1]) & kAvx512Vl);
#elif defined(__x86_64__)
  v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
       __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  v4 = v3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
       __builtin_cpu_supports("avx512vl");
#endif
  std::vector<std::string> levels;
  if (v4) levels.push_back("v4");
  if (v3) levels.push_back("v3");
  levels.push_back("baseline");
  return levels;
}

}  // namespace lineal
