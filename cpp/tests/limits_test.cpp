// A container's limits, read from folders laid out as /proc and /sys are.
#include "runtime/limits.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>

namespace fastsoftimpute::detail {
namespace {

constexpr double none = std::numeric_limits<double>::infinity();

class System {
public:
    System(const std::string& mounts, const std::string& groups) {
        write("proc/self/mountinfo", "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts);
        write("proc/self/cgroup", groups);
    }
    ~System() {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }

    void write(const std::string& path, const std::string& text) const {
        std::filesystem::create_directories((root_ / path).parent_path());
        std::ofstream(root_ / path) << text << '\n';
    }
    double processors() const { return cgroup_processors(root_.string()); }
    double bytes() const { return cgroup_bytes(root_.string()); }

private:
    std::filesystem::path root_ = std::filesystem::temp_directory_path() /
                                  ("fastsoftimpute-" + std::to_string(std::random_device()()));
};

const char* const v2 = "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw";

TEST_CASE("v2, in a container that sees its own group as the root") {
    const System system(v2, "0::/");
    CHECK(system.processors() == none);
    CHECK(system.bytes() == none);
    system.write("sys/fs/cgroup/cpu.max", "150000 100000");
    system.write("sys/fs/cgroup/memory.max", "2000000000");
    CHECK(system.processors() == 1.5);
    CHECK(system.bytes() == 2e9);
}

TEST_CASE("v2, where the tightest limit is a parent's and a sibling's does not count") {
    const System system(v2, "0::/jobs/job:7/step");
    system.write("sys/fs/cgroup/jobs/job:7/step/cpu.max", "max 100000");
    system.write("sys/fs/cgroup/jobs/job:7/step/memory.max", "max");
    CHECK(system.processors() == none);
    CHECK(system.bytes() == none);
    system.write("sys/fs/cgroup/jobs/job:7/cpu.max", "400000 100000");
    system.write("sys/fs/cgroup/jobs/job:7/memory.max", "3000");
    system.write("sys/fs/cgroup/jobs/cpu.max", "500000 250000");
    system.write("sys/fs/cgroup/jobs/memory.max", "5000");
    system.write("sys/fs/cgroup/jobs/other/memory.max", "1000");
    CHECK(system.processors() == 2);
    CHECK(system.bytes() == 3000);
}

TEST_CASE("v1, with each controller in a group of its own, beside an empty v2") {
    const System system(
        "31 22 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n"
        "32 22 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "33 22 0:29 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "34 22 0:30 / /cg/memory rw - cgroup cgroup rw,memory",
        "5:cpuset:/wrong\n4:cpu,cpuacct:/a/b\n3:memory:/c/d\n0::/e");
    for (const std::string group : {"a", "a/b", "wrong"})
        system.write("cg/cpu,cpuacct/" + group + "/cpu.cfs_period_us", "100000");
    system.write("cg/cpu,cpuacct/wrong/cpu.cfs_quota_us", "1000");
    system.write("cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1");
    CHECK(system.processors() == none);
    system.write("cg/cpu,cpuacct/a/cpu.cfs_quota_us", "50000");
    system.write("cg/memory/c/d/memory.limit_in_bytes", "9223372036854771712");
    system.write("cg/memory/c/memory.limit_in_bytes", "4000");
    CHECK(system.processors() == 0.5);
    CHECK(system.bytes() == 4000);
}

TEST_CASE("v1, in a container where only its own group is mounted") {
    const System system("34 22 0:30 /pod\\0401/box /cg ro - cgroup cgroup rw,memory",
                        "3:memory:/pod 1/box");
    system.write("cg/memory.limit_in_bytes", "8000");
    CHECK(system.bytes() == 8000);
    system.write("cg/memory.stat", "cache 10\nhierarchical_memory_limit 6000\ntotal_rss 20");
    CHECK(system.bytes() == 6000);
}

TEST_CASE("the limit of a mounted group that the process is not in does not count") {
    const System beside("30 22 0:26 /box /cg rw - cgroup2 cgroup2 rw", "0::/box2");
    const System outside("30 22 0:26 / /cg rw - cgroup2 cgroup2 rw", "0::/../other");
    for (const System* system : {&beside, &outside}) {
        system->write("cg/memory.max", "1000");
        CHECK(system->bytes() == none);
    }
}

TEST_CASE("files that are missing or garbled set no limit") {
    const System system(std::string(v2) + "\ncut short\n\n1 2 3 /\\ /\\4 - cgroup2", "0::/");
    system.write("sys/fs/cgroup/cpu.max", "100000");
    system.write("sys/fs/cgroup/memory.max", "plenty");
    CHECK(system.processors() == none);
    CHECK(system.bytes() == none);
    CHECK(cgroup_bytes("/no/such/folder") == none);
}

#ifndef _WIN32
// NOLINTBEGIN(concurrency-mt-unsafe): this program has one thread.
TEST_CASE("a quota is rounded up to whole threads, and gives way to OMP_NUM_THREADS") {
    unsetenv("OMP_NUM_THREADS");
    const int processors = available_threads(none);
    CHECK(available_threads(0.25) == 1);
    CHECK(available_threads(1.5) == std::min(processors, 2));
    CHECK(available_threads(1e6) == processors);
    setenv("OMP_NUM_THREADS", "3", 1);
    CHECK(available_threads(0.25) == 3);
}
// NOLINTEND(concurrency-mt-unsafe)
#endif

}  // namespace
}  // namespace fastsoftimpute::detail
