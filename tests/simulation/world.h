#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace oncesink::simulation {

// Runs the real tasks of several workers through the config and the faults that the seed chooses,
// heals everything, and returns what is wrong. With `narrates` it tells every event on stderr.
// With a `disk`, the windows are too small for memory and spill into that folder.
std::vector<std::string> Simulate(uint64_t seed, bool narrates, const std::string& disk = "");

}  // namespace oncesink::simulation
