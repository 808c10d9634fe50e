#include "sinks/opensearch/operation.h"

#include "base/bytes.h"
#include "base/hash.h"
#include "base/text.h"
#include "record/envelopes/debezium.h"
#include "sinks/table/convert.h"

namespace oncesink::opensearch_sink {
namespace {

// A delete finds its document by the row that it carries, as its write did.
absl::StatusOr<std::string> Render(const Template& text, const Record& record) {
  Record own = record;
  if (record.is_tombstone()) {
    own.value = record.deleted_row();
    RETURN_IF_ERROR(text.CheckFindsDeleted(own));
  }
  std::string rendered;
  RETURN_IF_ERROR(text.Render(own, rendered));
  if (!IsUtf8(rendered)) return BadData(Quoted(rendered), " is not text");
  return rendered;
}

// The server refuses a whole request for one such ID.
absl::Status FindId(const Config& config, const Record& record, std::string_view suffix,
                    Operation& operation) {
  constexpr size_t kLongestId = 512;
  static const Template kKey = *Template::Parse("{{key}}");
  operation.is_written_once = config.mode == Action::kCreate && !record.is_tombstone();
  if (config.id || (config.mode != Action::kCreate && !record.key.is_nullish())) {
    ASSIGN_OR_RETURN(operation.id, Render(config.id ? *config.id : kKey, record));
  } else if (record.is_tombstone()) {
    return BadData("a tombstone with no key names no document");
  } else {
    operation.id = absl::StrCat(record.partition->topic, "+", record.partition->index, "+",
                                record.offset, suffix);
    operation.is_written_once = true;
  }
  if (operation.id.empty() || operation.id.size() > kLongestId)
    return BadData("it must have 1 to ", kLongestId, " bytes, and has ", operation.id.size());
  return absl::OkStatus();
}

absl::StatusOr<std::optional<int64_t>> VersionIn(const Selector& selector, const Record& record) {
  // Any change that is streamed must beat a snapshot's row.
  if (PicksSnapshotPosition(selector, record)) return 0;
  Selector::Scratch scratch;
  const Value value = selector.Pick(record, scratch);
  if (value.is_nullish()) {
    if (record.is_tombstone()) return std::nullopt;
    return BadData("the record has none");
  }
  if (Decimal::Parse(table::Trimmed(value)))
    return table::ToInteger(value, 0, std::numeric_limits<int64_t>::max());
  ASSIGN_OR_RETURN(const absl::Duration time,
                   table::ToTimestamp(value, {.first_year = 1970, .last_year = 2261}, {}));
  return absl::ToInt64Nanoseconds(time);
}

absl::Status FindSource(const Record& record, Operation& operation) {
  if (record.value.kind() != Value::Kind::kObject)
    return BadData("the value is ", Describe(record.value), ", and a document must be an object");
  if (record.envelope != nullptr && !record.envelope->unavailable.children().empty() &&
      operation.action == Action::kIndex)
    return BadData("the event lacks the unchanged value of ",
                   Quoted(record.envelope->unavailable.children()[0].name()),
                   ", which mode index would remove; set sink.mode to update, or REPLICA IDENTITY "
                   "FULL on the source table");
  // A document must be one line.
  const std::string_view bytes = *record.value_bytes;
  if (record.is_verbatim && bytes.starts_with('{') && !bytes.contains('\n')) {
    operation.verbatim = bytes;
  } else {
    AppendJson(record.value, operation.written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> IndexOf(const Config& config, const Record& record) {
  const bool is_named_by_record = !config.index.depends_only_on_topic() ||
                                  (config.index.has_holes() && record.shaping != nullptr &&
                                   record.shaping->topic_is_from_content);
  absl::StatusOr<std::string> name = Render(config.index, record);
  absl::Status status = name.ok() ? CheckIndexName(*name) : name.status();
  // Such names are of the server's own indexes.
  if (status.ok() && is_named_by_record && name->starts_with('.') &&
      !config.index.parts()[0].text.starts_with('.'))
    status = BadData("a record may not name the hidden index ", Quoted(*name));
  if (status.ok()) return name;
  if (is_named_by_record || !name.ok()) return At("sink.index", status);
  return NeedsOperator("sink.index for topic ", record.topic(), ": ", status.message(),
                       "; set sink.index, or rename the topic with a topic step");
}

absl::StatusOr<Operation> OperationOf(const Config& config, const Record& record,
                                      std::string_view id_suffix) {
  Operation operation = {record.is_tombstone() ? Action::kDelete : config.mode};
  ASSIGN_OR_RETURN(operation.index, IndexOf(config, record));
  RETURN_IF_ERROR(At("the document's ID", FindId(config, record, id_suffix, operation)));
  if (config.routing) {
    absl::StatusOr<std::string> routing = Render(*config.routing, record);
    RETURN_IF_ERROR(At("sink.routing", routing.status()));
    operation.routing = *std::move(routing);
  }
  if (config.version) {
    const absl::StatusOr<std::optional<int64_t>> version = VersionIn(*config.version, record);
    if (!version.ok()) return At("sink.version is " + config.version->text(), version.status());
    operation.version = *version;
  }
  if (!record.is_tombstone()) RETURN_IF_ERROR(FindSource(record, operation));
  return operation;
}

std::string ConfigHash(const Config& config) {
  std::string all = absl::StrCat(NameOf(config.mode), config.version ? config.version->text() : "");
  for (const std::optional<Template>& text :
       {std::optional(config.index), config.id, config.routing}) {
    all += '\n';
    if (!text) continue;
    for (const Template::Part& part : text->parts()) {
      AppendSized(part.text, all);
      if (part.hole) AppendSized(part.hole->selector.text(), all);
    }
  }
  return ShortHash(all);
}

}  // namespace oncesink::opensearch_sink
