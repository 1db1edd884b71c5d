#include "runtime/limits.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <locale>
#include <sstream>
#include <thread>
#include <vector>

#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#include <unistd.h>
#endif

namespace fastsoftimpute::detail {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

// A file that is not there reads as empty.
std::ifstream open_text(const std::string& path) {
    std::ifstream file;
    file.imbue(std::locale::classic());
    file.open(path);
    return file;
}

// The next number. "No limit" is written as -1 in v1 and as "max" in v2.
double read_limit(std::istream& file) {
    double value = 0;
    return file >> value && value > 0 ? value : unlimited;
}

bool lists(const std::string& with_commas, const std::string& name) {
    return ("," + with_commas + ",").find("," + name + ",") != std::string::npos;
}

// A path from mountinfo, which writes a blank or a backslash as \ooo. The root becomes empty.
std::string unescaped(std::string path) {
    for (auto at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
        const auto code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
        path.replace(at, 4, 1, static_cast<char>(code));
    }
    return path == "/" ? "" : path;
}

// The process's group in the v1 hierarchy of this controller, or in v2's if the name is empty.
// The lines are "number:controllers:group".
std::string own_group(const std::string& root, const std::string& controller) {
    auto file = open_text(root + "/proc/self/cgroup");
    std::string number, controllers, group;
    while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
           std::getline(file, group)) {
        if (lists(controllers, controller)) return group == "/" ? "" : group;
    }
    return "";
}

// The folders of the process's group and of those above it, as far up as is mounted. The lines of
// mountinfo are "id parent device top folder options… - type source controllers", where a container
// often has its own group as `top`.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
    std::vector<std::string> folders;
    auto mounts = open_text(root + "/proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        std::istringstream fields(line);
        std::string word, top, folder, type, controllers;
        fields >> word >> word >> word >> top >> folder;
        while (word != "-" && fields >> word) continue;
        fields >> type >> word >> controllers;
        const bool v2 = type == "cgroup2";
        if (!v2 && !(type == "cgroup" && lists(controllers, controller))) continue;

        top = unescaped(top);
        std::string group = own_group(root, v2 ? "" : controller) + '/';
        if (!group.starts_with(top + '/') || group.starts_with("/../")) continue;
        for (group.erase(0, top.size()); !group.empty();) {
            group.erase(group.rfind('/'));
            folders.push_back((root + unescaped(folder)).append(group));
        }
    }
    return folders;
}

int allowed_processors() {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

double installed_memory() {
#ifdef _WIN32
    MEMORYSTATUSEX status{};
    status.dwLength = sizeof status;
    GlobalMemoryStatusEx(&status);
    return static_cast<double>(status.ullTotalPhys);
#else
    return static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
           static_cast<double>(sysconf(_SC_PAGESIZE));
#endif
}

}  // namespace

double cgroup_processors(const std::string& root) {
    double least = unlimited;
    // A group may run for `quota` microseconds in each `period`.
    const auto obey = [&](std::istream& quota, std::istream& period) {
        const double time = read_limit(quota);
        const double every = read_limit(period);
        if (every < unlimited) least = std::min(least, time / every);
    };
    for (const std::string& folder : group_folders(root, "cpu")) {
        auto both = open_text(folder + "/cpu.max");
        obey(both, both);
        auto quota = open_text(folder + "/cpu.cfs_quota_us");
        auto period = open_text(folder + "/cpu.cfs_period_us");
        obey(quota, period);
    }
    return least;
}

double cgroup_bytes(const std::string& root) {
    double least = unlimited;
    for (const std::string& folder : group_folders(root, "memory")) {
        for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
            auto file = open_text(folder + name);
            least = std::min(least, read_limit(file));
        }
        // Here v1 gives the limit of the groups above too, which a container cannot see.
        auto statistics = open_text(folder + "/memory.stat");
        for (std::string word; statistics >> word;) {
            if (word == "hierarchical_memory_limit")
                least = std::min(least, read_limit(statistics));
        }
    }
    return least;
}

int available_threads(double quota) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the library never writes the environment.
    if (const char* text = std::getenv("OMP_NUM_THREADS")) {
        const long asked = std::strtol(text, nullptr, 10);
        if (asked > 0)
            return static_cast<int>(std::min<long>(asked, std::numeric_limits<int>::max()));
    }
    return static_cast<int>(std::min<double>(allowed_processors(), std::ceil(quota)));
}

int available_threads() {
    static const double quota = cgroup_processors();  // The files take longer than a small call.
    return available_threads(quota);
}

double available_memory() { return std::min(installed_memory(), cgroup_bytes()); }

}  // namespace fastsoftimpute::detail
