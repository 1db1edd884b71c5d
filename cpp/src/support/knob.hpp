#pragma once
#include <cstdlib>
#include <string>
namespace fastsoftimpute::detail {
inline double knob(const char* name, double fallback) {
    const char* text = std::getenv((std::string("K_") + name).c_str());
    return text ? std::atof(text) : fallback;
}
}  // namespace fastsoftimpute::detail
