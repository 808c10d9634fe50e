#include "sinks/clickhouse/scan.h"

#include "base/text.h"
#include "sinks/clickhouse/cells.h"
#include "sinks/clickhouse/rows.h"

namespace oncesink::clickhouse_sink {
namespace {

constexpr size_t kLargestRowRead = 4 * kMaxRecordBytes;
// Each row starts with it. An error in the middle of a result is text, and so never does.
constexpr uint64_t kRowMark = 1;

}  // namespace

absl::Status ScanRows(Server& server, const Binding& binding, std::string_view label,
                      std::string_view rest, absl::FunctionRef<absl::Status(FoundRow&)> visit) {
  std::string sql = absl::StrCat("SELECT toUInt8(", kRowMark, "), ", label);
  for (size_t i = 0; i < binding.columns.size(); ++i) {
    // The cast holds the layout if the table is altered meanwhile.
    if (binding.columns[i].can_be_compared)
      absl::StrAppend(&sql, ", CAST(", QuoteName(binding.table().columns[i].name), ", ",
                      QuoteText(binding.columns[i].type.text), ")");
  }
  absl::StrAppend(&sql, " FROM ", InSql(binding.table().name), " ", rest);

  std::string pending;
  FoundRow row;
  std::vector<std::string> streams;
  absl::Status problem;
  const auto receive = [&](std::string_view piece) {
    pending += piece;
    ByteReader unread(pending);
    for (ByteReader in = unread; problem.ok() && in.has_more() && in.Varint() == kRowMark;) {
      row.label = in.Sized();
      row.cells.clear();
      for (size_t i = 0; i < binding.columns.size(); ++i) {
        if (!binding.columns[i].can_be_compared) continue;
        streams.resize(binding.columns[i].type.streams);
        CopyCell(binding.columns[i].type, in, streams.data());
        if (i == binding.mapping.version) row.version = streams[0];
        row.cells.push_back({i, TakeCellHash(streams)});
      }
      if (!in.ok()) break;
      problem = visit(row);
      unread = in;
    }
    pending.erase(0, pending.size() - unread.Rest().size());
    if (pending.size() > kLargestRowRead) problem = Unavailable("a row is too large to be read");
    return problem.ok();
  };
  absl::Status status = server.Stream(sql, receive);
  RETURN_IF_ERROR(problem);
  if (pending.empty()) return status;
  return Unavailable("ClickHouse broke off the rows of ", binding.table().name.shown(), ": ",
                     Printable(pending, 300));
}

}  // namespace oncesink::clickhouse_sink
