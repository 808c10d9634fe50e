#include "record/formats/registry_client.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "record/formats/avro.h"
#include "record/formats/connect.h"
#include "record/formats/protobuf.h"

namespace oncesink {
namespace {

constexpr size_t kLargestAnswer = 8 << 20;
constexpr size_t kMostReferences = 500;
constexpr size_t kMostGatheredBytes = 64 << 20;

// The record is not validated: its producer has done that, or has chosen not to.
class JsonSchema final : public Schema {
 public:
  explicit JsonSchema(ConnectType type) : type_(std::move(type)) {}

  SchemaType type() const override { return SchemaType::kJson; }
  absl::StatusOr<Value> Decode(std::string_view data, std::optional<std::string_view> /*frame*/,
                               ValueMaker& make) const override {
    ASSIGN_OR_RETURN(const Value json, make.json().Parse(data, make.arena()));
    return type_.Apply(json, make);
  }

 private:
  const ConnectType type_;
};

// Of ":.eu:orders-value" it is ":.eu:". A subject of the default context has none.
std::string ContextOf(std::string_view subject) {
  if (!subject.starts_with(":.")) return "";
  return std::string(subject.substr(0, subject.find(':', 1) + 1));
}

std::string WithSubject(std::string path, std::string_view subject) {
  path += "?subject=";
  http::AppendPercentEncoded(subject, path);
  return path;
}

// Whether the status says that a route is not there for us, and will not be on a second try.
bool IsLastingRefusal(int status) {
  return status == 400 || status == 403 || status == 404 || status == 405 || status == 501;
}

config::Type<config::Map<config::Deferred>> RegistryHeadersType() {
  const auto parse = [](const config::Field& field) -> std::optional<config::Deferred> {
    if (const absl::Status name = http::CheckHeaderName(field.node().key); !name.ok())
      return field.Fail(name.message());
    const std::optional<std::string> value = field.Text();
    if (!value) return std::nullopt;
    if (!http::IsHeaderText(*value))
      return field.Fail("a header cannot hold a line break or another control character");
    return config::Deferred{field.node().text};
  };
  return config::Exposed(
      {.members = [](std::string_view) { return config::Exposure{config::Visibility::kSecret}; }},
      config::MapOf<config::Deferred>({{"text"}, parse}));
}

}  // namespace

void DeclareRegistry(config::Options& options, RegistryConfig& config) {
  options.Add("url", config.urls, config::ListOf(config::DeferredUrl([](std::string_view urls) {
                absl::Status status;
                for (const std::string_view url : absl::StrSplit(urls, ','))
                  status.Update(http::OriginOf(url).status());
                return status;
              })),
              config::Required(), "Of several, the next is tried when one fails.");
  options.Add("auth", config.auth, http::AuthType(), config::Unset(),
              "As [for the HTTP sink](#auth).");
  options.Add(
      "headers", config.headers, RegistryHeadersType(), config::Unset(),
      "Name to value, sent with each request. [Confluent Cloud](registries.md#confluent-cloud) "
      "needs two with OAuth.");
  http::DeclareSettings(options, config.settings);
}

config::Type<RegistryConfig> RegistryConfigType() {
  config::Type<RegistryConfig> type = config::ObjectOf<RegistryConfig>(
      "object", DeclareRegistry, [](const config::Options& options, RegistryConfig& config) {
        CheckTls(options, config.settings.tls);
        if (config.auth.type == http::Auth::Type::kAwsSigV4)
          options.Fail("auth", "aws_sigv4 is only for the HTTP sink");
      });
  type.shape.open = true;
  return type;
}

absl::StatusOr<std::shared_ptr<const Schema>> RegistryClient::Fetch(std::string_view id,
                                                                    std::string_view subject) {
  const bool is_guid = id[0] != 0;
  const std::string name =
      is_guid ? UuidText(id.substr(1)) : absl::StrCat(LoadBigEndian<uint32_t>(id.data() + 1));
  const auto fetch = [&] -> absl::StatusOr<std::shared_ptr<const Schema>> {
    if (!is_guid && (id[1] & 0x80) != 0) return BadData("no registry has so large an ID");
    Gathered gathered;
    ASSIGN_OR_RETURN(const Value answer,
                     is_guid ? Get("/schemas/guids/" + name, Answer::kSchema, gathered.arena)
                             : GetById(name, subject, gathered.arena));
    const Value type = answer.Field("schemaType");
    if (type.text() == "JSON") {
      ASSIGN_OR_RETURN(const Value schema,
                       json_.Parse(answer.Field("schema").text(), gathered.arena));
      return std::make_shared<JsonSchema>(ConnectType::OfJsonSchema(schema));
    }
    std::string context;
    if (!answer.Field("references").children().empty()) {
      ASSIGN_OR_RETURN(context, is_guid ? ContextOfGuid(name, subject, gathered.arena)
                                        : ContextOfId(answer, name, subject, gathered.arena));
    }
    RETURN_IF_ERROR(Gather(answer, "", context, gathered));
    if (type.text() == "PROTOBUF") return CompileProtobuf(gathered.texts);
    if (type.is_nullish() || type.text() == "AVRO") return CompileAvro(gathered.texts);
    return BadData("its type ", Quoted(type.text()), " is not supported");
  };
  absl::StatusOr<std::shared_ptr<const Schema>> schema = fetch();
  if (!schema.ok()) return At("schema " + name, schema.status());
  return schema;
}

absl::Status RegistryClient::Probe() {
  Arena arena;
  const absl::Status status = Get("/schemas/ids/1", Answer::kSchema, arena).status();
  return IsBadData(status) ? absl::OkStatus() : status;
}

absl::StatusOr<Value> RegistryClient::GetById(std::string_view id, std::string_view subject,
                                              Arena& arena) {
  const std::string path = absl::StrCat("/schemas/ids/", id);
  absl::StatusOr<Value> answer = Get(WithSubject(path, subject), Answer::kSchema, arena);
  if (!IsBadData(answer.status())) return answer;
  // The producer may name its subjects after its records. A registry does not always look past the
  // subject then: Confluent's does not if the URL names a context.
  return Get(path, Answer::kSchema, arena);
}

absl::StatusOr<std::string> RegistryClient::ContextOfId(const Value& schema, std::string_view id,
                                                        std::string_view subject, Arena& arena) {
  if (!schema.Field("subject").is_nullish()) return ContextOf(schema.Field("subject").text());
  // Not every registry says where it found the schema.
  const absl::StatusOr<Value> versions = Get(
      WithSubject(absl::StrCat("/schemas/ids/", id, "/versions"), subject), Answer::kList, arena);
  if (IsBadData(versions.status())) return "";
  RETURN_IF_ERROR(versions.status());
  return ContextOf(versions->Item(0).Field("subject").text());
}

// A GUID covers the names of the references but not their text, so contexts can share one.
absl::StatusOr<std::string> RegistryClient::ContextOfGuid(std::string_view guid,
                                                          std::string_view subject, Arena& arena) {
  const absl::StatusOr<Value> ids =
      Get(absl::StrCat("/schemas/guids/", guid, "/ids"), Answer::kList, arena);
  if (IsBadData(ids.status())) return "";
  RETURN_IF_ERROR(ids.status());
  if (ids->children().size() == 1) {
    const std::string_view name = ids->Item(0).Field("context").text();
    return name.size() > 1 ? absl::StrCat(":", name, ":") : "";
  }
  for (const Value& entry : ids->children()) {
    std::string path = "/schemas/ids/";
    http::AppendPercentEncoded(entry.Field("id").text(), path);
    Arena scratch;
    const absl::StatusOr<Value> schema = Get(WithSubject(path, subject), Answer::kSchema, scratch);
    if (IsBadData(schema.status())) continue;
    RETURN_IF_ERROR(schema.status());
    const std::string_view found = schema->Field("subject").text();
    std::string context = ContextOf(found);
    if (schema->Field("guid").text() == guid && found.substr(context.size()) == subject)
      return context;
  }
  return "";
}

absl::Status RegistryClient::Gather(const Value& answer, std::string_view name,
                                    std::string_view context, Gathered& gathered) {
  for (const Value& reference : answer.Field("references").children()) {
    // A reference that names no context is in that of the schema which has it.
    std::string subject(reference.Field("subject").text());
    if (ContextOf(subject).empty()) subject.insert(0, context);
    std::string path = "/subjects/";
    http::AppendPercentEncoded(subject, path);
    path += "/versions/";
    http::AppendPercentEncoded(reference.Field("version").text(), path);
    if (!gathered.paths.insert(absl::StrCat(path, " ", reference.Field("name").text())).second)
      continue;
    if (gathered.paths.size() > kMostReferences || gathered.arena.bytes_used() > kMostGatheredBytes)
      return BadData("it has more than ", kMostReferences, " references, or they are too large");
    // Records outlive the deletion of their subject.
    const absl::StatusOr<Value> referred =
        Get(path + "?deleted=true", Answer::kSchema, gathered.arena);
    RETURN_IF_ERROR(
        At(absl::StrCat("its reference ", reference.Field("name").text()), referred.status()));
    RETURN_IF_ERROR(
        Gather(*referred, reference.Field("name").text(), ContextOf(subject), gathered));
  }
  gathered.texts.push_back({std::string(name), std::string(answer.Field("schema").text())});
  return absl::OkStatus();
}

absl::StatusOr<Value> RegistryClient::Get(const std::string& path, Answer expected, Arena& arena) {
  std::vector<std::string> urls;
  for (const config::Deferred& written : config_.urls) {
    ASSIGN_OR_RETURN(const std::string list, written.Get());
    for (const std::string_view url : absl::StrSplit(list, ','))
      urls.emplace_back(absl::StripSuffix(absl::StripAsciiWhitespace(url), "/"));
  }
  // A node may lag, so all are asked before a schema counts as unknown. One that is down is no
  // reason to wait, if another says so.
  absl::Status failure;
  for (size_t tried = 0; tried < urls.size(); ++tried, ++next_url_) {
    absl::StatusOr<Value> answer = GetFrom(urls[next_url_ % urls.size()], path, expected, arena);
    if (answer.ok()) return answer;
    if (!IsBadData(failure)) failure = answer.status();
  }
  return failure;
}

absl::StatusOr<Value> RegistryClient::GetFrom(const std::string& url, const std::string& path,
                                              Answer expected, Arena& arena) {
  const SystemClock clock;
  RETURN_IF_ERROR(authorizer_.RenewThrough(*transport_, clock));
  http::Request request = {.settings = &config_.settings,
                           .method = "GET",
                           .url = url + path,
                           .keep_bytes = kLargestAnswer};
  request.headers.emplace_back("Accept: application/vnd.schemaregistry.v1+json, application/json");
  if (!authorizer_.header().empty()) request.headers.push_back(authorizer_.header());
  for (const auto& [name, written] : config_.headers) {
    ASSIGN_OR_RETURN(const std::string value, written.Get());
    if (!http::IsHeaderText(value))
      return Unavailable("the header ", name, " now has a line break");
    request.headers.push_back(absl::StrCat(name, ": ", value));
  }
  ASSIGN_OR_RETURN(const http::Response response, http::Exchange(*transport_, std::move(request)));
  if (response.status == 401) authorizer_.OnRefused(authorizer_.version(), clock.Steady());

  const Value answer = json_.Parse(arena.Copy(response.body), arena).value_or(Value());
  if (expected == Answer::kList) {
    if (response.status == 200 && answer.kind() == Value::Kind::kArray) return answer;
    if (IsLastingRefusal(response.status)) return BadData("the registry does not list it");
  } else if (response.status == 200 && answer.Field("schema").kind() == Value::Kind::kString) {
    return answer;
  }
  if (response.status == 200 && response.body.size() == kLargestAnswer)
    return BadData("it is larger than ", kLargestAnswer >> 20, " MiB");
  // A registry that has no GUIDs does not know their path, and damaged data may look like one.
  if (response.status == 404 && path.starts_with("/schemas/guids/") && Probe().ok())
    return BadData("the registry does not have it");
  // Otherwise a plain 404 is a wrong URL, or a proxy's.
  const std::string_view code = answer.Field("error_code").text();
  if (response.status == 404 && (code == "40401" || code == "40402" || code == "40403"))
    return BadData("the registry does not have it");
  return Unavailable("the registry at ", http::OriginOf(url).value_or(""),
                     response.status == 200 ? " gave no schema: " : ": ", response.Describe(),
                     response.status == 404 ? "; does schema_registry.url have a wrong path?" : "");
}

}  // namespace oncesink
