#include "clients/postgres/error.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace oncesink::postgres {

absl::Status ServerError::ToStatus() const {
  const auto is = [&](std::initializer_list<std::string_view> codes) {
    return std::ranges::any_of(codes,
                               [&](std::string_view code) { return sqlstate.starts_with(code); });
  };
  const std::string text = absl::StrCat("Postgres: ", message, " (SQLSTATE ", sqlstate, ")");

  // A row that a policy refuses has the same code as a missing grant.
  if (is({"42501"})) return routine == "ExecWithCheckOptions" ? BadData(text) : Unavailable(text);
  // Types such as tsquery and ltree report a bad value as a syntax error.
  if (is({"42601", "42602"}) && !points_into_sql) return BadData(text);
  // So do the reg* types for a name that does not exist.
  if (is({"42P01", "42704", "42883"}) && routine.starts_with("reg")) return BadData(text);
  // Before Postgres 16, hstore reports a bad value as an internal error.
  if (is({"XX000"}) && (routine == "parse_hstore" || routine == "get_val")) return BadData(text);
  if (is({"40P01"})) return Contended(text);
  // 2200H is a sequence that has run out, which is no record's fault.
  if (is({"02", "08", "2200H", "25", "28", "3D", "40", "53", "55", "57", "58", "72", "F0", "HV",
          "XX"})) {
    return Unavailable(text);
  }
  if (is({"0", "24", "26", "2B", "2D", "2F", "34", "38", "39", "3B", "3F", "42", "54011",
          "54023"})) {
    return NeedsOperator(text);
  }
  // Data and constraint errors, and whatever code a trigger chose to refuse a row with.
  return BadData(text);
}

}  // namespace oncesink::postgres
