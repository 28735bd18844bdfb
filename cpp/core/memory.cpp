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
#include <unistd.h>
#endif

#include "core/errors.hpp"

namespace lineal {

double memory_limit() {
  static const double limit = [] {
#ifdef _WIN32
    MEMORYSTATUSEX status{sizeof(status)};
    GlobalMemoryStatusEx(&status);
    return double(status.ullTotalPhys);
#else
    double bytes = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
    for (const char* path :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (double cap; std::ifstream(path) >> cap) bytes = std::min(bytes, cap);
    }
    return bytes;
#endif
  }();
  return limit;
}

void require_memory(double bytes, const char* purpose) {
  if (bytes <= memory_limit()) return;
  char sizes[128];
  std::snprintf(sizes, sizeof sizes, " needs %.6g GB of memory; this machine has %.1f GB.",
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
