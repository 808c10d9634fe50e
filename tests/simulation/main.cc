// simulate [--first SEED] [--seeds COUNT] [--disk FOLDER] [--tell]

#include <unistd.h>

#include <csignal>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "tests/simulation/world.h"

namespace {

std::string how_to_replay;

// The worker's own assertions end the process.
void OnAbort(int /*signal*/) {
  std::ignore = write(STDOUT_FILENO, how_to_replay.data(),
                      how_to_replay.size());  // NOLINT(bugprone-signal-handler)
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  constexpr int kMostFailures = 5;
  uint64_t first = 1;
  uint64_t seeds = 2000;
  bool tells = false;
  std::string disk;
  CLI::App app("Runs workers through seeded faults, and audits the result.");
  app.add_option("--first", first, "The first seed")->capture_default_str();
  app.add_option("--seeds", seeds, "How many")->capture_default_str();
  app.add_option("--disk", disk, "Make the windows spill into this folder");
  app.add_flag("--tell", tells, "Tell every event");
  CLI11_PARSE(app, argc, argv);
  oncesink::ConfigureLogs(oncesink::LogFormat::kText,
                          tells ? oncesink::LogLevel::kInfo : oncesink::LogLevel::kError);

  std::signal(SIGABRT, OnAbort);
  int failures = 0;
  uint64_t seed = first;
  for (; seed < first + seeds && failures < kMostFailures; ++seed) {
    how_to_replay = absl::StrFormat("to see it again: %s --first %d --seeds 1 --tell%s\n", argv[0],
                                    seed, disk.empty() ? "" : " --disk " + disk);
    const std::vector<std::string> problems = oncesink::simulation::Simulate(seed, tells, disk);
    for (const std::string& problem : problems) absl::PrintF("seed %d: %s\n", seed, problem);
    if (problems.empty()) continue;
    absl::PrintF("%s", how_to_replay);
    std::fflush(stdout);
    ++failures;
  }
  absl::PrintF("%d seeds from %d: %d failed\n", seed - first, first, failures);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
