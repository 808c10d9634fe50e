#include "clients/aws/signing.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "aws/auth/signable.h"
#include "aws/auth/signing.h"
#include "aws/auth/signing_result.h"
#include "aws/http/request_response.h"
#include "base/owned.h"
#include "clients/aws/library.h"
#include "clients/url.h"
#include "openssl/sha.h"

namespace oncesink::aws {
namespace {

using HttpMessage = Owned<aws_http_message, aws_http_message_release>;

void AddHeader(std::string_view name, std::string_view value, aws_http_message& message) {
  aws_http_message_add_header(&message, {.name = CursorOf(name), .value = CursorOf(value)});
}

absl::StatusOr<HttpMessage> MessageFor(std::string_view method, std::string_view url_text,
                                       absl::Span<const std::string> headers) {
  ASSIGN_OR_RETURN(const ParsedUrl url, ParsedUrl::Of(url_text, CURLU_PATH_AS_IS));
  HttpMessage message(aws_http_message_new_request(Allocator()));
  const std::string query = url.Part(CURLUPART_QUERY);
  aws_http_message_set_request_method(message.get(), CursorOf(method));
  aws_http_message_set_request_path(
      message.get(),
      CursorOf(absl::StrCat(url.Part(CURLUPART_PATH), query.empty() ? "" : "?", query)));
  for (const std::string_view line : headers) {
    const size_t end = line.find_first_of(":;");
    AddHeader(line.substr(0, end), absl::StripAsciiWhitespace(line.substr(end + 1)), *message);
  }
  if (!aws_http_headers_has(aws_http_message_get_headers(message.get()), CursorOf("Host"))) {
    const std::string port = url.Part(CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    AddHeader("Host", absl::StrCat(url.Part(CURLUPART_HOST), port.empty() ? "" : ":", port),
              *message);
  }
  return message;
}

// A `lifetime` puts the signature into the query.
absl::Status Sign(const Signing& signing, std::string_view body, absl::Duration lifetime,
                  aws_http_message& message) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data());
  const std::string body_hash =
      absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
  const bool is_in_query = lifetime > absl::ZeroDuration();
  aws_signing_config_aws config = {
      .config_type = AWS_SIGNING_CONFIG_AWS,
      .algorithm = AWS_SIGNING_ALGORITHM_V4,
      .signature_type =
          is_in_query ? AWS_ST_HTTP_REQUEST_QUERY_PARAMS : AWS_ST_HTTP_REQUEST_HEADERS,
      .region = CursorOf(signing.region),
      .service = CursorOf(signing.service),
      .signed_body_value = CursorOf(body_hash),
      .signed_body_header = is_in_query ? AWS_SBHT_NONE : AWS_SBHT_X_AMZ_CONTENT_SHA256,
      .credentials = signing.credentials.get(),
      .expiration_in_seconds = static_cast<uint64_t>(absl::ToInt64Seconds(lifetime))};
  // The specification has S3 alone take a path as it is.
  config.flags.use_double_uri_encode = config.flags.should_normalize_uri_path =
      static_cast<uint32_t>(signing.service != "s3");
  aws_date_time_init_epoch_millis(&config.date, absl::ToUnixMillis(signing.now));

  struct Work {
    aws_http_message* message;
    int error;
  } work = {&message, AWS_ERROR_UNKNOWN};
  const auto apply = [](aws_signing_result* result, int error, void* opaque) {
    Work& own = *static_cast<Work*>(opaque);
    const bool has_failed = error == 0 && aws_apply_signing_result_to_http_request(
                                              own.message, Allocator(), result) != 0;
    own.error = has_failed ? aws_last_error() : error;
  };
  const Owned<aws_signable, aws_signable_destroy> signable(
      aws_signable_new_http_request(Allocator(), &message));
  // With the credentials at hand, it ends before it returns.
  if (aws_sign_request_aws(Allocator(), signable.get(),
                           reinterpret_cast<aws_signing_config_base*>(&config), apply, &work) != 0)
    work.error = aws_last_error();
  if (work.error == 0) return absl::OkStatus();
  return NeedsOperator("aws: cannot sign the request: ", aws_error_str(work.error));
}

}  // namespace

absl::Status SignRequest(const Signing& signing, std::string_view method, std::string_view url,
                         std::string_view body, std::vector<std::string>& headers) {
  ASSIGN_OR_RETURN(const HttpMessage message, MessageFor(method, url, headers));
  RETURN_IF_ERROR(Sign(signing, body, absl::ZeroDuration(), *message));
  headers.clear();
  for (size_t i = 0; i < aws_http_message_get_header_count(message.get()); ++i) {
    aws_http_header header{};
    aws_http_message_get_header(message.get(), &header, i);
    headers.push_back(absl::StrCat(TextOf(header.name), header.value.len == 0 ? ";" : ": ",
                                   TextOf(header.value)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> PresignUrl(const Signing& signing, std::string_view url,
                                       absl::Duration lifetime) {
  ASSIGN_OR_RETURN(const HttpMessage message, MessageFor("GET", url, {}));
  RETURN_IF_ERROR(Sign(signing, "", lifetime, *message));
  aws_byte_cursor path{};
  aws_http_message_get_request_path(message.get(), &path);
  return absl::StrCat(url.substr(0, url.find('/', url.find("//") + 2)), TextOf(path));
}

}  // namespace oncesink::aws
