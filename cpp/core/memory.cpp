#include "core/memory.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#endif

#include "core/errors.hpp"

namespace lineal {

double cgroup_memory_limit(const std::string& membership, const std::string& mount) {
  double least = INFINITY;
  std::ifstream lines(membership);
  // A line is "0::path" under version 2, and "number:controllers:path" under version 1.
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",memory,") == std::string::npos) continue;
    for (path += '/'; !path.empty();) {
      path.erase(std::min(path.rfind('/'), path.size() - 1));
      std::ifstream file(unified ? mount + path + "/memory.max"
                                 : mount + "/memory" + path + "/memory.limit_in_bytes");
      if (double limit; file >> limit) least = std::min(least, limit);
    }
  }
  return least;
}

double memory_limit() {
#ifdef _WIN32
  MEMORYSTATUSEX status{sizeof(status)};
  GlobalMemoryStatusEx(&status);
  return double(status.ullTotalPhys);
#else
  static const double fixed =
      std::min(double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE)),
               cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
  rlimit address_space;
  const bool limited =
      getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY;
  return limited ? std::min(fixed, double(address_space.rlim_cur)) : fixed;
#endif
}

void require_memory(double bytes, const char* purpose) {
  constexpr double kTrivial = 1e6;  // not worth a system call
  if (bytes <= kTrivial || bytes <= memory_limit()) return;
  char sizes[128];
  std::snprintf(sizes, sizeof sizes, " needs %.6g GB of memory; this process may use %.1f GB.",
                std::ceil(bytes / 1e8) / 10, memory_limit() / 1e9);
  throw OutOfMemory(purpose + std::string(sizes));
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < (4u << 20)) return;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(data) % 4096;
  madvise(static_cast<char*>(data) + skip, bytes - skip, MADV_HUGEPAGE);
#endif
}

}  // namespace lineal
