// Sums across processes.
#pragma once

#include "convert.hpp"

namespace fastsoftimpute::bindings {

// Sums through an mpi4py communicator, which must outlive them.
inline Shards to_shards(const py::object& comm) {
    if (comm.is_none()) return {};
    const auto sum = [&comm]<class T>(std::span<T> data) {
        const py::gil_scoped_acquire held;
        comm.attr("Allreduce")(py::module_::import("mpi4py.MPI").attr("IN_PLACE"),
                               py::array_t<T>(std::ssize(data), data.data(), comm));
    };
    return {comm.attr("Get_rank")().cast<int>(), comm.attr("Get_size")().cast<int>(), sum, sum};
}

}  // namespace fastsoftimpute::bindings
