#include "sinks/postgres/server_names.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "sinks/postgres/names.h"

namespace oncesink::postgres_sink {
namespace {

// Records choose the names, so what is remembered of them needs a bound.
constexpr size_t kMaxRemembered = 10'000;

}  // namespace

absl::Status ServerNames::Check(std::string_view name) {
  RETURN_IF_ERROR(CheckName(name));
  if (db_.stores_utf8() || std::ranges::all_of(name, absl::ascii_isascii)) return absl::OkStatus();
  if (!kept_.contains(name)) {
    ASSIGN_OR_RETURN(const bool kept, ComesBack(name));
    if (kept_.size() >= kMaxRemembered) kept_.clear();
    kept_[name] = kept;
  }
  if (kept_[name]) return absl::OkStatus();
  return BadData(Quoted(name), " cannot be a name in this database's encoding");
}

absl::StatusOr<bool> ServerNames::CanBeColumn(std::string_view name) {
  constexpr std::array<std::string_view, 6> kSystemColumns = {"ctid", "xmin", "xmax",
                                                              "cmin", "cmax", "tableoid"};
  if (std::ranges::contains(kSystemColumns, name)) return false;
  const absl::Status status = Check(name);
  if (!IsBadData(status)) RETURN_IF_ERROR(status);
  return status.ok();
}

absl::StatusOr<bool> ServerNames::ComesBack(std::string_view name) {
  const bool guarded = db_.in_transaction();
  if (guarded) db_.Queue("SAVEPOINT naming");
  const absl::StatusOr<postgres::Result> echo =
      db_.Run("SELECT $1::text::name", {postgres::TextParam(name)});
  if (!IsBadData(echo.status())) RETURN_IF_ERROR(echo.status());
  if (guarded) {
    db_.Queue("ROLLBACK TO naming");
    RETURN_IF_ERROR(db_.Run("RELEASE naming").status());
  }
  return echo.ok() && echo->Bytes(0, 0) == name;
}

}  // namespace oncesink::postgres_sink
