#include "sinks/postgres/names.h"

#include "base/text.h"
#include "clients/postgres/wire.h"

namespace oncesink::postgres_sink {

absl::Status CheckName(std::string_view name) {
  if (name.empty()) return BadData("a name must not be empty");
  if (name.contains('\0') || !IsUtf8(name))
    return BadData(Quoted(name), " cannot be a name in Postgres");
  if (name.size() > postgres::kMaxNameBytes) {
    return BadData(Quoted(name), " is longer than the ", postgres::kMaxNameBytes,
                   " bytes that Postgres keeps of a name");
  }
  return absl::OkStatus();
}

std::string InSql(const TableName& name) {
  return postgres::QuoteName(name.schema) + "." + postgres::QuoteName(name.name);
}

}  // namespace oncesink::postgres_sink
