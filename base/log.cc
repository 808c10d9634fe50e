#include "base/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/secrets.h"
#include "base/text.h"

namespace oncesink {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

struct Console {
  absl::Mutex mutex;
  LogFormat format ABSL_GUARDED_BY(mutex) = LogFormat::kText;
  LogLevel least ABSL_GUARDED_BY(mutex) = LogLevel::kInfo;
  std::optional<absl::Time> set_at ABSL_GUARDED_BY(mutex);
  std::string progress ABSL_GUARDED_BY(mutex);
};

Console& TheConsole() {
  static absl::NoDestructor<Console> console;
  return *console;
}

void Emit(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string Format(LogFormat format, LogLevel level, std::string_view connector,
                   std::string_view message) {
  const std::string_view name = kLogLevelNames.at(std::to_underlying(level));
  const std::string time =
      absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
  if (format == LogFormat::kText) {
    return absl::StrFormat("%s %-7s %s%s%s\n", time, name, connector, connector.empty() ? "" : ": ",
                           message);
  }
  std::string line = absl::StrFormat(R"({"time":"%s","level":"%s",)", time, name);
  if (!connector.empty()) {
    line += R"("connector":)";
    AppendJsonString(connector, line);
    line += ',';
  }
  line += R"("message":)";
  AppendJsonString(message, line);
  return line + "}\n";
}

}  // namespace

std::string Presentable(std::string_view text) { return Printable(Redact(text), 2000); }

void ConfigureLogs(LogFormat format, LogLevel least) {
  Console& console = TheConsole();
  const absl::MutexLock lock(console.mutex);
  console.format = format;
  console.least = least;
}

void SetLogLevel(LogLevel least) {
  Console& console = TheConsole();
  const absl::MutexLock lock(console.mutex);
  console.least = least;
  console.set_at = absl::Now();
}

LogSetting CurrentLogSetting() {
  Console& console = TheConsole();
  const absl::MutexLock lock(console.mutex);
  return {console.least, console.set_at};
}

void ShowProgress(std::string_view line) {
  Console& console = TheConsole();
  const absl::MutexLock lock(console.mutex);
  winsize size{};
  if (console.format != LogFormat::kText || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return;
  // A line that wraps could not be erased.
  console.progress = Presentable(line).substr(0, size.ws_col > 0 ? size.ws_col - 1 : 79);
  Emit(absl::StrCat(kEraseLine, console.progress));
}

void Log::Write(LogLevel level, std::string_view message) const {
  Console& console = TheConsole();
  const absl::MutexLock lock(console.mutex);
  if (level < console.least) return;
  Emit(absl::StrCat(console.progress.empty() ? "" : kEraseLine,
                    Format(console.format, level, Presentable(connector_), Presentable(message)),
                    console.progress));
}

}  // namespace oncesink
