#include "sinks/lake/writers.h"

#include "base/bytes.h"
#include "base/hash.h"

namespace oncesink::lake {
namespace {

// No ledger's name has a #, so the rows outlast `ledger delete`.
constexpr std::string_view kWriterRows = "#writers/";

}  // namespace

std::string Writer::NameOf(std::string_view token) { return ShortHash(token); }

std::string Writer::key() const { return absl::StrCat(kWriterRows, name); }

std::string Writer::Pack() const {
  std::string packed;
  AppendVarint(commits, packed);
  if (ended_at) AppendSignedVarint(absl::ToUnixSeconds(*ended_at), packed);
  return packed;
}

Writer Writer::In(const LedgerFiles::State& state, const std::string& name) {
  Writer writer = {name};
  const auto row = state.find(writer.key());
  if (row == state.end()) return writer;
  ByteReader in(row->second.value);
  writer.commits = in.Varint();
  if (in.has_more()) writer.ended_at = absl::FromUnixSeconds(in.SignedVarint());
  return writer;
}

std::map<std::string, Writer> Writer::AllIn(const LedgerFiles::State& state) {
  std::map<std::string, Writer> writers;
  for (auto row = state.lower_bound(kWriterRows);
       row != state.end() && row->first.starts_with(kWriterRows); ++row) {
    const std::string name = row->first.substr(kWriterRows.size());
    writers[name] = In(state, name);
  }
  return writers;
}

absl::Status RemoveUncommitted(const Writer& writer, const Head& head, storage::Storage& storage) {
  CHECK(writer.ended_at);
  for (const std::string& folder : {head.data_folder, head.metadata_folder}) {
    if (folder.empty()) continue;
    ASSIGN_OR_RETURN(const std::vector<storage::Listed> files,
                     storage.List(folder, writer.NextName()));
    for (const storage::Listed& file : files)
      RETURN_IF_ERROR(storage.Remove(absl::StrCat(folder, "/", file.name)));
  }
  return absl::OkStatus();
}

}  // namespace oncesink::lake
