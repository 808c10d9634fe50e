#include "record/formats/protobuf_files.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "google/protobuf/compiler/parser.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "record/formats/protobuf_imports.h"

namespace oncesink {
namespace {

namespace pb = google::protobuf;

// Google's parser refuses `option map_entry`, so it is shown this custom option instead.
constexpr std::string_view kMapEntryOption = "oncesink_map_entry";

struct ParsedFile {
  pb::FileDescriptorProto proto;
  std::set<std::string, std::less<>> implied_types;
};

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

// Confluent's registry writes a map out as a nested message with `option map_entry = true`. This
// renames that option, and keeps every token on its line.
absl::StatusOr<std::string> RenameMapEntryOptions(std::string_view text) {
  if (!text.contains("map_entry")) return std::string(text);
  FirstError errors;
  pb::io::ArrayInputStream input(text.data(), static_cast<int>(text.size()));
  pb::io::Tokenizer tokens(&input, &errors);
  std::string renamed;
  int line = 0;
  while (tokens.Next()) {
    const pb::io::Tokenizer::Token& token = tokens.current();
    renamed.append(token.line - std::exchange(line, token.line), '\n');
    if (token.text == "map_entry" && tokens.previous().text == "option") {
      absl::StrAppend(&renamed, "(", kMapEntryOption, ") ");
    } else {
      absl::StrAppend(&renamed, token.text, " ");
    }
  }
  RETURN_IF_ERROR(errors.status);
  return renamed;
}

bool IsDeclaredMapEntry(const pb::DescriptorProto& type) {
  return std::ranges::any_of(type.options().uninterpreted_option(), [](const auto& option) {
    return option.name_size() == 1 && option.name(0).name_part() == kMapEntryOption &&
           option.identifier_value() == "true";
  });
}

// The field unit_prices has entries of the type UnitPricesEntry.
std::string MapEntryName(const pb::FieldDescriptorProto& field) {
  std::string name;
  bool starts_word = true;
  for (const char letter : field.name()) {
    if (letter != '_') name += starts_word ? absl::ascii_toupper(letter) : letter;
    starts_word = letter == '_';
  }
  return name + "Entry";
}

// Makes maps of the entry types that the text declares, and notes those that it only implies. The
// library refuses an entry type that is not named after its field, so that stays a plain message.
void SettleMapEntries(pb::DescriptorProto& type, std::string_view scope, ParsedFile& file) {
  const std::string name = absl::StrCat(scope, scope.empty() ? "" : ".", type.name());
  std::set<std::string> entry_names;
  for (const pb::FieldDescriptorProto& field : type.field())
    entry_names.insert(MapEntryName(field));
  for (pb::DescriptorProto& nested : *type.mutable_nested_type()) {
    if (nested.options().map_entry()) {
      file.implied_types.insert(absl::StrCat(name, ".", nested.name()));
    } else if (IsDeclaredMapEntry(nested) && entry_names.contains(nested.name())) {
      nested.mutable_options()->set_map_entry(true);
    }
    SettleMapEntries(nested, name, file);
  }
}

absl::StatusOr<ParsedFile> ParseFile(std::string_view text) {
  ParsedFile file;
  std::string bytes;
  if (!text.contains(';') && !text.contains('{') && absl::Base64Unescape(text, &bytes) &&
      file.proto.ParseFromString(bytes))
    return file;
  file.proto.Clear();
  ASSIGN_OR_RETURN(const std::string renamed, RenameMapEntryOptions(text));
  FirstError errors;
  pb::io::ArrayInputStream input(renamed.data(), static_cast<int>(renamed.size()));
  pb::io::Tokenizer tokens(&input, &errors);
  pb::compiler::Parser parser;
  parser.RecordErrorsTo(&errors);
  if (!parser.Parse(&tokens, &file.proto)) errors.status.Update(BadData("not a .proto file"));
  RETURN_IF_ERROR(errors.status);
  for (pb::DescriptorProto& type : *file.proto.mutable_message_type())
    SettleMapEntries(type, file.proto.package(), file);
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
  ParsedFile file;
  if (const pb::FileDescriptor* linked =
          pb::DescriptorPool::generated_pool()->FindFileByName(name)) {
    linked->CopyTo(&file.proto);
  } else if (const std::optional<std::string> text = StandardProtobufImport(name)) {
    ASSIGN_OR_RETURN(file, ParseFile(*text));
  }
  return Build(name, std::move(file.proto), pool).status();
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

absl::StatusOr<ProtobufFile> BuildProtobufFiles(absl::Span<const SchemaText> texts,
                                                pb::DescriptorPool& pool) {
  ProtobufFile last;
  for (const SchemaText& text : texts) {
    ASSIGN_OR_RETURN(ParsedFile file, ParseFile(text.text));
    ASSIGN_OR_RETURN(last.descriptor, Build(text.name.empty() ? "(the schema)" : text.name,
                                            std::move(file.proto), pool));
    last.implied_types = std::move(file.implied_types);
  }
  return last;
}

}  // namespace oncesink
