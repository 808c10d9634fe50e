#include "sinks/iceberg/avro_file.h"

#include "base/hash.h"
#include "base/text.h"
#include "clients/parquet/loader.h"
#include "record/formats/avro.h"

namespace oncesink::iceberg_sink {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr size_t kMarkerBytes = 16;

absl::StatusOr<std::string> Expand(std::string_view codec, std::string_view block) {
  static const std::map<std::string_view, parquet::Codec> kCodecs = {
      {"null", parquet::Codec::kNone},
      {"deflate", parquet::Codec::kDeflate},
      {"snappy", parquet::Codec::kSnappy},
      {"zstandard", parquet::Codec::kZstd}};
  const auto known = kCodecs.find(codec);
  if (known == kCodecs.end())
    return NeedsOperator("it is compressed with ", Quoted(codec), ", which oncesink cannot read");
  // Avro puts a checksum after Snappy's data.
  if (known->second == parquet::Codec::kSnappy)
    block.remove_suffix(std::min<size_t>(block.size(), 4));
  ASSIGN_OR_RETURN(const parquet::Module* module, parquet::LoadModule());
  return parquet::Checked(module->Decompress(known->second, block, kMaxRecordBytes));
}

}  // namespace

void AppendArray(size_t count, std::string_view items, std::string& out) {
  if (count > 0) AppendLong(static_cast<int64_t>(count), out);
  out += items;
  AppendLong(0, out);
}

std::string WriteAvroFile(std::string_view schema, AvroHeader header,
                          const std::vector<std::string>& records) {
  header["avro.schema"] = schema;
  header["avro.codec"] = "null";
  std::string entries;
  for (const auto& [key, value] : header) {
    AppendBytes(key, entries);
    AppendBytes(value, entries);
  }
  const std::array<char, kMarkerBytes> marker = StableHash(entries);
  std::string file(kMagic);
  AppendArray(header.size(), entries, file);
  file.append_range(marker);
  for (const std::string& record : records) {
    AppendLong(1, file);
    AppendBytes(record, file);
    file.append_range(marker);
  }
  return file;
}

absl::StatusOr<AvroFile> AvroFile::Parse(std::string_view bytes) {
  AvroFile file;
  ByteReader in(bytes);
  if (in.Take(kMagic.size()) != kMagic) return NeedsOperator("it is not an Avro file");
  for (int64_t count = in.SignedVarint(); count != 0; count = in.SignedVarint()) {
    // A negative count is followed by the size in bytes.
    if (count < 0) in.SignedVarint();
    for (; count != 0 && in.ok(); count += count < 0 ? 1 : -1) {
      const std::string_view key = in.Take(in.SignedVarint());
      const std::string_view value = in.Take(in.SignedVarint());
      if (key == "avro.schema") file.schema = value;
      if (key == "avro.codec") file.codec = value;
    }
  }
  const std::string_view marker = in.Take(kMarkerBytes);
  while (in.has_more()) {
    const Block block = {in.SignedVarint(), in.Take(in.SignedVarint())};
    if (block.records < 0 || in.Take(kMarkerBytes) != marker) in.Fail();
    file.blocks.push_back(block);
  }
  if (!in.ok()) return NeedsOperator("its Avro blocks are damaged");
  return file;
}

// A block is an array's items, so the decoder of records' values serves here too.
absl::Status AvroFile::ForEachRecord(absl::FunctionRef<absl::Status(const Value&)> visit) const {
  const absl::StatusOr<std::shared_ptr<const Schema>> array =
      CompileAvro({{"", absl::StrCat(R"({"type": "array", "items": )", schema, "}")}});
  if (!array.ok()) return NeedsOperator("its Avro schema: ", array.status().message());
  Arena arena;
  JsonParser json;
  for (const Block& block : blocks) {
    ASSIGN_OR_RETURN(const std::string items, Expand(codec, block.bytes));
    std::string datum;
    AppendArray(block.records, items, datum);
    arena.Clear();
    ValueMaker make(arena, json);
    const absl::StatusOr<Value> records = (*array)->Decode(arena.Copy(datum), std::nullopt, make);
    if (!records.ok()) return NeedsOperator("an Avro block: ", records.status().message());
    for (const Value& record : records->children()) RETURN_IF_ERROR(visit(record));
  }
  return absl::OkStatus();
}

}  // namespace oncesink::iceberg_sink
