#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace oncesink::simulation {

// Runs the real tasks of several workers through the config and the faults that the seed chooses,
// heals everything, and returns what is wrong. With `narrates` it tells every event on stderr.
std::vector<std::string> Simulate(uint64_t seed, bool narrates);

}  // namespace oncesink::simulation
