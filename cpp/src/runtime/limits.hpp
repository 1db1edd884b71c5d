// How much of the machine this process may use.
#pragma once

#include <string>

namespace fastsoftimpute::detail {

// The tightest limits of the process's control groups, v1 or v2, and of the groups above them.
// Containers and batch schedulers set these. Infinity means none. `root` is put before each path.
double cgroup_processors(const std::string& root = "");
double cgroup_bytes(const std::string& root = "");

// OMP_NUM_THREADS, or else the processors that the process may run on, within a quota rounded up.
int available_threads(double quota);
int available_threads();

// The machine's memory in bytes, or the control groups' limit if that is less.
double available_memory();

}  // namespace fastsoftimpute::detail
