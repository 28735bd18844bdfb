// Which builds of the kernels this CPU and its operating system can run.
#pragma once

#include <string>
#include <vector>

namespace lineal {

// Best first. A level needs every feature that CMakeLists.txt compiles it with.
std::vector<std::string> usable_levels();

}  // namespace lineal
