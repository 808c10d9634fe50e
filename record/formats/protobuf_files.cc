#include "record/formats/protobuf_files.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "google/protobuf/compiler/parser.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

namespace oncesink {
namespace {

namespace pb = google::protobuf;

// Registries leave these out of a schema's references. The library has those of google/protobuf.
constexpr std::string_view kConfluentDecimal =
    "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale "
    "= 3; }";
constexpr std::pair<std::string_view, std::string_view> kTakenForGranted[] = {
    {"confluent/type/decimal.proto", kConfluentDecimal},
    {"confluent/types/decimal.proto", kConfluentDecimal},
    {"google/type/date.proto",
     "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
    {"google/type/decimal.proto", "package google.type; message Decimal { string value = 1; }"},
    {"google/type/latlng.proto",
     "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"},
    {"google/type/money.proto",
     "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos "
     "= 3; }"},
    {"google/type/timeofday.proto",
     "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = "
     "3; int32 nanos = 4; }"}};

class FirstError final : public pb::io::ErrorCollector, public pb::DescriptorPool::ErrorCollector {
 public:
  void RecordError(int line, pb::io::ColumnNumber /*column*/, std::string_view message) override {
    status.Update(BadData("line ", line + 1, ": ", message));
  }
  void RecordError(std::string_view /*file*/, std::string_view element,
                   const pb::Message* /*where*/, ErrorLocation /*part*/,
                   std::string_view message) override {
    status.Update(BadData(element, ": ", message));
  }

  absl::Status status;
};

absl::StatusOr<pb::FileDescriptorProto> ParseFile(std::string_view text) {
  pb::FileDescriptorProto file;
  std::string bytes;
  if (!text.contains(';') && !text.contains('{') && absl::Base64Unescape(text, &bytes) &&
      file.ParseFromString(bytes))
    return file;
  file.Clear();
  FirstError errors;
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  pb::io::Tokenizer tokens(&input, &errors);
  pb::compiler::Parser parser;
  parser.RecordErrorsTo(&errors);
  if (!parser.Parse(&tokens, &file)) errors.status.Update(BadData("not a .proto file"));
  RETURN_IF_ERROR(errors.status);
  return file;
}

// Custom options change nothing on the wire, and the files that define them may be missing.
void DropCustomOptions(pb::Message& message) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == pb::UninterpretedOption::descriptor()) {
      for (int i = reflection.FieldSize(message, field); i-- > 0;) {
        const auto& option = pb::DownCastMessage<pb::UninterpretedOption>(
            reflection.GetRepeatedMessage(message, field, i));
        if (std::ranges::none_of(option.name(), &pb::UninterpretedOption::NamePart::is_extension))
          continue;
        reflection.SwapElements(&message, field, i, reflection.FieldSize(message, field) - 1);
        reflection.RemoveLast(&message, field);
      }
    } else if (field->message_type() != nullptr && field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i)
        DropCustomOptions(*reflection.MutableRepeatedMessage(&message, field, i));
    } else if (field->message_type() != nullptr) {
      DropCustomOptions(*reflection.MutableMessage(&message, field));
    }
  }
}

absl::StatusOr<const pb::FileDescriptor*> Build(const std::string& name,
                                                pb::FileDescriptorProto file,
                                                pb::DescriptorPool& pool);

// An import that is unknown becomes an empty file, so only the use of one of its types fails.
absl::Status Provide(const std::string& name, pb::DescriptorPool& pool) {
  if (pool.FindFileByName(name) != nullptr) return absl::OkStatus();
  pb::FileDescriptorProto file;
  const auto* granted =
      std::ranges::find(kTakenForGranted, name, [](const auto& entry) { return entry.first; });
  if (const pb::FileDescriptor* linked =
          pb::DescriptorPool::generated_pool()->FindFileByName(name)) {
    linked->CopyTo(&file);
  } else if (granted != std::end(kTakenForGranted)) {
    ASSIGN_OR_RETURN(file, ParseFile(absl::StrCat("syntax = \"proto3\"; ", granted->second)));
  }
  return Build(name, std::move(file), pool).status();
}

absl::StatusOr<const pb::FileDescriptor*> Build(const std::string& name,
                                                pb::FileDescriptorProto file,
                                                pb::DescriptorPool& pool) {
  if (const pb::FileDescriptor* built = pool.FindFileByName(name)) return built;
  for (const std::string& import : file.dependency()) RETURN_IF_ERROR(Provide(import, pool));
  file.set_name(name);
  file.clear_source_code_info();
  DropCustomOptions(file);
  FirstError errors;
  const pb::FileDescriptor* built = pool.BuildFileCollectingErrors(file, &errors);
  if (built == nullptr) errors.status.Update(BadData("not a valid .proto file"));
  RETURN_IF_ERROR(errors.status);
  return built;
}

}  // namespace

absl::StatusOr<const pb::FileDescriptor*> BuildProtobufFiles(absl::Span<const SchemaText> texts,
                                                             pb::DescriptorPool& pool) {
  const pb::FileDescriptor* last = nullptr;
  for (const SchemaText& text : texts) {
    ASSIGN_OR_RETURN(pb::FileDescriptorProto file, ParseFile(text.text));
    ASSIGN_OR_RETURN(last,
                     Build(text.name.empty() ? "(the schema)" : text.name, std::move(file), pool));
  }
  return last;
}

}  // namespace oncesink
