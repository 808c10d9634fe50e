#include <arrow/util/compression.h>

#include "modules/parquet/parts.h"

namespace oncesink::parquet {
namespace {

[[noreturn]] void FailForSize(size_t most) {
  throw lib::ParquetException("it expands to more than ", most, " bytes");
}

// Snappy has no stream, but begins with the size as a varint.
std::string Unsnap(std::string_view bytes, size_t most) {
  size_t size = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 5); ++i) {
    size |= static_cast<size_t>(bytes[i] & 0x7F) << (7 * i);
    if ((bytes[i] & 0x80) == 0) break;
  }
  if (size > most) FailForSize(most);
  std::string out(size, '\0');
  ValueOrThrow(ValueOrThrow(arrow::util::Codec::Create(arrow::Compression::SNAPPY))
                   ->Decompress(std::ssize(bytes), reinterpret_cast<const uint8_t*>(bytes.data()),
                                std::ssize(out), reinterpret_cast<uint8_t*>(out.data())));
  return out;
}

std::string Expand(Codec codec, std::string_view bytes, size_t most) {
  constexpr int64_t kStep = 64 << 10;
  arrow::util::GZipCodecOptions deflate;
  deflate.gzip_format = arrow::util::GZipFormat::DEFLATE;
  const auto library = ValueOrThrow(
      codec == Codec::kZstd ? arrow::util::Codec::Create(arrow::Compression::ZSTD)
                            : arrow::util::Codec::Create(arrow::Compression::GZIP, deflate));
  const auto stream = ValueOrThrow(library->MakeDecompressor());
  std::string out;
  while (!stream->IsFinished()) {
    const size_t before = out.size();
    if (before > most) FailForSize(most);
    out.resize(before + kStep);
    const auto step = ValueOrThrow(
        stream->Decompress(std::ssize(bytes), reinterpret_cast<const uint8_t*>(bytes.data()), kStep,
                           reinterpret_cast<uint8_t*>(&out[before])));
    bytes.remove_prefix(step.bytes_read);
    out.resize(before + step.bytes_written);
    if (step.bytes_read == 0 && step.bytes_written == 0 && !stream->IsFinished())
      throw lib::ParquetException("its compressed data ends too soon");
  }
  return out;
}

class Libparquet final : public Module {
 public:
  Result<std::unique_ptr<Writer>> NewWriter(const Field& schema, Codec codec,
                                            size_t room) const override {
    return Catching([&] { return MakeWriter(schema, codec, room); });
  }

  Result<std::unique_ptr<Reader>> NewReader(int64_t size, ReadRange read) const override {
    return Catching([&] { return MakeReader(size, std::move(read)); });
  }

  Result<std::string> Decompress(Codec codec, std::string_view bytes, size_t most) const override {
    return Catching([&] {
      if (codec == Codec::kNone) return std::string(bytes);
      return codec == Codec::kSnappy ? Unsnap(bytes, most) : Expand(codec, bytes, most);
    });
  }
};

}  // namespace
}  // namespace oncesink::parquet

extern "C" [[gnu::visibility("default")]] const oncesink::parquet::Module* oncesink_parquet_1() {
  static const oncesink::parquet::Libparquet kModule;
  return &kModule;
}
