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
  http::DeclareSettings(options, config.settings);
}

config::Type<RegistryConfig> RegistryConfigType() {
  config::Type<RegistryConfig> type = config::ObjectOf<RegistryConfig>(
      "object", DeclareRegistry, [](const config::Options& options, RegistryConfig& config) {
        CheckTls(options, config.settings.tls);
      });
  type.shape.open = true;
  return type;
}

absl::StatusOr<std::shared_ptr<const Schema>> RegistryClient::Fetch(std::string_view id) {
  const bool is_guid = id[0] != 0;
  const std::string name =
      is_guid ? UuidText(id.substr(1)) : absl::StrCat(LoadBigEndian<uint32_t>(id.data() + 1));
  const auto fetch = [&] -> absl::StatusOr<std::shared_ptr<const Schema>> {
    if (!is_guid && (id[1] & 0x80) != 0) return BadData("no registry has so large an ID");
    Gathered gathered;
    ASSIGN_OR_RETURN(
        const Value answer,
        Get(absl::StrCat("/schemas/", is_guid ? "guids/" : "ids/", name), gathered.arena));
    const Value type = answer.Field("schemaType");
    if (type.text() == "JSON") {
      ASSIGN_OR_RETURN(const Value schema,
                       json_.Parse(answer.Field("schema").text(), gathered.arena));
      return std::make_shared<JsonSchema>(ConnectType::OfJsonSchema(schema));
    }
    RETURN_IF_ERROR(Gather(answer, "", gathered));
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
  const absl::Status status = Get("/schemas/ids/1", arena).status();
  return IsBadData(status) ? absl::OkStatus() : status;
}

absl::Status RegistryClient::Gather(const Value& answer, std::string_view name,
                                    Gathered& gathered) {
  for (const Value& reference : answer.Field("references").children()) {
    std::string path = "/subjects/";
    http::AppendPercentEncoded(reference.Field("subject").text(), path);
    path += "/versions/";
    http::AppendPercentEncoded(reference.Field("version").text(), path);
    if (!gathered.paths.insert(absl::StrCat(path, " ", reference.Field("name").text())).second)
      continue;
    if (gathered.paths.size() > kMostReferences || gathered.arena.bytes_used() > kMostGatheredBytes)
      return BadData("it has more than ", kMostReferences, " references, or they are too large");
    // Records outlive the deletion of their subject.
    const absl::StatusOr<Value> referred = Get(path + "?deleted=true", gathered.arena);
    RETURN_IF_ERROR(
        At(absl::StrCat("its reference ", reference.Field("name").text()), referred.status()));
    RETURN_IF_ERROR(Gather(*referred, reference.Field("name").text(), gathered));
  }
  gathered.texts.push_back({std::string(name), std::string(answer.Field("schema").text())});
  return absl::OkStatus();
}

absl::StatusOr<Value> RegistryClient::Get(const std::string& path, Arena& arena) {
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
    absl::StatusOr<Value> answer = GetFrom(urls[next_url_ % urls.size()], path, arena);
    if (answer.ok()) return answer;
    if (!IsBadData(failure)) failure = answer.status();
  }
  return failure;
}

absl::StatusOr<Value> RegistryClient::GetFrom(const std::string& url, const std::string& path,
                                              Arena& arena) {
  const SystemClock clock;
  RETURN_IF_ERROR(authorizer_.RenewThrough(*transport_, clock));
  http::Request request = {.settings = &config_.settings,
                           .method = "GET",
                           .url = url + path,
                           .keep_bytes = kLargestAnswer};
  request.headers.emplace_back("Accept: application/vnd.schemaregistry.v1+json, application/json");
  if (!authorizer_.header().empty()) request.headers.push_back(authorizer_.header());
  ASSIGN_OR_RETURN(const http::Response response, http::Exchange(*transport_, std::move(request)));
  if (response.status == 401) authorizer_.OnRefused(authorizer_.version(), clock.Steady());

  const Value answer = json_.Parse(arena.Copy(response.body), arena).value_or(Value());
  if (response.status == 200 && answer.Field("schema").kind() == Value::Kind::kString)
    return answer;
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
