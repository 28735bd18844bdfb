#include "core/memory.hpp"

#include <algorithm>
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
  char message[256];
  std::snprintf(message, sizeof message, "%s needs %.1f GB of memory; this machine has %.1f GB.",
                purpose, bytes / 1e9, memory_limit() / 1e9);
  throw OutOfMemory(message);
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < (4u << 20)) return;
  const std::size_t skip = -reinterpret_cast<std::uintptr_t>(data) % 4096;
  madvise(static_cast<char*>(data) + skip, bytes - skip, MADV_HUGEPAGE);
#endif
}

}  // namespace lineal
