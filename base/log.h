#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace oncesink {

enum class LogLevel { kDebug, kInfo, kWarning, kError };
inline constexpr std::array<std::string_view, 4> kLogLevelNames = {"debug", "info", "warning",
                                                                   "error"};
enum class LogFormat { kText, kJson };

void ConfigureLogs(LogFormat format, LogLevel least);

struct LogSetting {
  LogLevel least;
  std::optional<absl::Time> set_at;  // By SetLogLevel.
};

void SetLogLevel(LogLevel least);
LogSetting CurrentLogSetting();

// Keeps `line` under the log on a terminal. An empty one removes it.
void ShowProgress(std::string_view line);

// Writes a connector's messages to stderr, one line each, with secrets masked. It is thread-safe.
class Log {
 public:
  explicit Log(std::string connector = "") : connector_(std::move(connector)) {}

  template <typename... Parts>
  void Info(const Parts&... parts) const {
    Write(LogLevel::kInfo, absl::StrCat(parts...));
  }
  template <typename... Parts>
  void Warning(const Parts&... parts) const {
    Write(LogLevel::kWarning, absl::StrCat(parts...));
  }
  template <typename... Parts>
  void Error(const Parts&... parts) const {
    Write(LogLevel::kError, absl::StrCat(parts...));
  }
  void Write(LogLevel level, std::string_view message) const;

 private:
  std::string connector_;
};

// Returns text that is safe to show: masked, on one line, and of bounded length.
std::string Presentable(std::string_view text);

}  // namespace oncesink
