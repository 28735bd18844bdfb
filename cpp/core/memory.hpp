// Scratch storage, and the check that a job fits before it starts.
#pragma once

#include <memory>
#include <new>
#include <string>

#include "core/index.hpp"

namespace lineal {

// In bytes: the least of the physical memory, the limits of the process's cgroup and of those above
// it, and RLIMIT_AS.
double memory_limit();

// The least limit of the cgroups that `membership` lists, as /proc/self/cgroup does, and of their
// parents. `mount` is where their folders are.
double cgroup_memory_limit(const std::string& membership, const std::string& mount);

// Throws OutOfMemory, naming `purpose` and its size, if `bytes` exceed the limit.
void require_memory(double bytes, const char* purpose);

// Asks for huge pages under a large, untouched allocation: far fewer faults and TLB misses.
void prefer_huge_pages(void* data, std::size_t bytes);

// Uninitialised storage aligned to a cache line.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }

  // Growing discards the contents.
  T* reserve(Index size) {
    if (size > capacity_) {
      data_.reset(static_cast<T*>(::operator new(size * sizeof(T), kAlignment)));
      prefer_huge_pages(data_.get(), size * sizeof(T));
      capacity_ = size;
    }
    return data_.get();
  }
  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_.get()[i]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(T* p) const { ::operator delete(p, kAlignment); }
  };
  std::unique_ptr<T, Free> data_;
  Index capacity_ = 0;
};

}  // namespace lineal
