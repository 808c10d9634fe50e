#include "clients/storage/s3_store.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/backoff.h"
#include "base/text.h"
#include "clients/aws/signing.h"
#include "clients/url.h"
#include "config/types.h"

namespace oncesink::storage {
namespace {

constexpr int kTries = 5;
constexpr absl::Duration kWaitForKeys = absl::Seconds(10);
constexpr size_t kLargestPage = 16 << 20;

std::string PathOf(const Location& file) {
  return "/" + absl::StrReplaceAll(http::PercentEncoded(file.path), {{"%2F", "/"}});
}

// S3's answers have no attributes and no nesting of like names, and we ask for keys to be escaped.
std::string_view TakeElement(std::string_view& xml, std::string_view name) {
  const std::string opening = absl::StrCat("<", name, ">");
  const size_t start = xml.find(opening);
  const size_t end = xml.find(absl::StrCat("</", name, ">"), start);
  if (end == std::string_view::npos) return {};
  const std::string_view text = xml.substr(start + opening.size(), end - start - opening.size());
  xml.remove_prefix(end);
  return text;
}

std::string_view ElementIn(std::string_view xml, std::string_view name) {
  return TakeElement(xml, name);
}

bool IsWhole(const http::Response& response) {
  return response.status != 0 && response.error.empty();
}

// The rest of an error's body may repeat the request, with its session token.
absl::Status FailureOf(std::string_view action, const Location& file,
                       const http::Response& response) {
  std::string text =
      absl::StrCat("cannot ", action, " s3://", file.bucket, "/", Printable(file.path, 500), ": ");
  if (!IsWhole(response)) return Unavailable(text, "no whole answer: ", response.error);
  const std::string_view code = ElementIn(response.body, "Code");
  absl::StrAppend(&text, "HTTP ", response.status, " ", Printable(code, 100), " ",
                  Printable(Redact(ElementIn(response.body, "Message")), 300));
  if (response.status == 301 || code == "AuthorizationHeaderMalformed")
    return NeedsOperator(text, "; set aws.region to the bucket's");
  if (response.status == 401 || response.status == 403 || code == "ExpiredToken" ||
      code == "InvalidToken")
    return Denied(text);
  const bool may_pass = response.status >= 500 || response.status == 409 ||
                        response.status == 429 || response.status == 408 ||
                        code == "RequestTimeout" || code == "IncompleteBody";
  return may_pass && response.status != 501 ? Unavailable(text) : NeedsOperator(text);
}

}  // namespace

void S3Store::Borrow(const LentKeys& keys, std::function<absl::Status()> renew) {
  renew_ = std::move(renew);
  RememberSecret(keys.secret_access_key, kMask);
  RememberSecret(keys.session_token, kMask);
  if (std::exchange(lent_, keys) == keys) return;
  // What another server sends is never a reference to this machine's variables or files.
  const auto literal = [](std::string_view text) {
    return config::Deferred{absl::StrReplaceAll(text, {{"${", "$${"}})};
  };
  credentials_.emplace(aws::Settings{.access_key_id = literal(keys.access_key_id),
                                     .secret_access_key = literal(keys.secret_access_key),
                                     .session_token = literal(keys.session_token)});
  if (config::CheckName(keys.region).ok()) region_ = keys.region;
}

absl::Status S3Store::Address(const std::string& bucket, http::Request& request) {
  if (region_.empty()) region_ = aws::RegionOf(aws_settings_);
  // Other servers take this one unless they are set up otherwise.
  if (region_.empty() && settings_.endpoint) region_ = "us-east-1";
  if (region_.empty()) return NeedsOperator("S3 needs a region; set aws.region");
  std::string base = absl::StrCat("https://s3.", region_, ".amazonaws.com");
  if (settings_.endpoint) {
    ASSIGN_OR_RETURN(base, settings_.endpoint->Get());
    base = WithoutEndSlash(absl::StripAsciiWhitespace(base));
  }
  // A dot in the bucket's name would not match the host's certificate.
  if (settings_.path_style.value_or(settings_.endpoint || bucket.contains('.'))) {
    absl::StrAppend(&base, "/", bucket);
  } else {
    base.insert(base.find("//") + 2, bucket + ".");
  }
  request.url.insert(0, base);
  request.settings = &settings_.http;
  ASSIGN_OR_RETURN(const aws::Credentials credentials, credentials_->Get(kWaitForKeys));
  return aws::SignRequest({credentials, region_, "s3", absl::Now()}, request.method, request.url,
                          request.lent_body.value_or(""), request.headers);
}

absl::StatusOr<http::Response> S3Store::Send(const std::string& bucket,
                                             const http::Request& request) {
  bool may_renew = renew_ != nullptr;
  const absl::Time give_up_at = absl::Now() + settings_.http.timeout;
  for (int tries = 1;; ++tries) {
    http::Request addressed = request;
    RETURN_IF_ERROR(Address(bucket, addressed));
    absl::StatusOr<http::Response> response = http::Exchange(*transport_, std::move(addressed));
    if (!response.ok()) return ReplyLost(response.status().message());
    const int status = response->status;
    if ((status == 400 || status == 403) && std::exchange(may_renew, false)) {
      // It lends again, which replaces the function.
      RETURN_IF_ERROR(std::function(renew_)());
      continue;
    }
    // With 409, S3 says that another conditional write was under way, and not that it has won.
    const bool is_undone = status == 409 || status == 429;
    const bool is_in_doubt = !IsWhole(*response) || (status >= 500 && status != 501);
    const bool tries_again = is_undone || (is_in_doubt && !request.is_sent_at_most_once);
    if (!tries_again || tries >= kTries || absl::Now() > give_up_at) return response;
    RETURN_IF_ERROR(Pause(Backoff(tries, absl::Seconds(2), request.url)));
  }
}

absl::StatusOr<std::optional<std::string>> S3Store::Get(const Location& file,
                                                        std::optional<Range> range) {
  if (range && range->size <= 0) return "";
  http::Request request = {.method = "GET", .url = PathOf(file), .keep_bytes = kLargestRead + 1};
  if (range) {
    request.headers.push_back(
        absl::StrCat("Range: bytes=", range->offset, "-", range->offset + range->size - 1));
  }
  ASSIGN_OR_RETURN(http::Response response, Send(file.bucket, request));
  if (std::ssize(response.body) > kLargestRead)
    return NeedsOperator(Quoted(file.path), " is larger than ", kLargestRead >> 20, " MiB");
  if (response.status == 404 && ElementIn(response.body, "Code") == "NoSuchKey")
    return std::nullopt;
  if (range && response.status == 416) return "";
  if (!IsWhole(response) || response.status / 100 != 2) return FailureOf("read", file, response);
  // A server may ignore the range.
  if (range && response.status == 200)
    return response.body.substr(std::min<size_t>(range->offset, response.body.size()), range->size);
  return std::move(response.body);
}

absl::StatusOr<bool> S3Store::Put(const Location& file, std::string_view bytes, PutMode mode) {
  const bool is_conditional = mode == PutMode::kIfAbsent;
  http::Request request = {.method = "PUT",
                           .url = PathOf(file),
                           .headers = {"Content-Type: application/octet-stream"},
                           .is_sent_at_most_once = is_conditional,
                           .lent_body = bytes};
  if (is_conditional) request.headers.emplace_back("If-None-Match: *");
  ASSIGN_OR_RETURN(const http::Response response, Send(file.bucket, request));
  if (response.status == 200) return true;
  if (is_conditional && response.status == 412) return false;
  absl::Status failure = FailureOf("write", file, response);
  if (is_conditional && OutcomeOf(failure) == Outcome::kUnavailable)
    return ReplyLost(failure.message());
  return failure;
}

absl::StatusOr<std::vector<Listed>> S3Store::List(const Location& folder, std::string_view prefix,
                                                  std::string_view after) {
  const std::string root = folder.path.empty() ? "" : folder.path + "/";
  std::string query = "/?list-type=2&encoding-type=url&delimiter=%2F&prefix=" +
                      http::PercentEncoded(absl::StrCat(root, prefix));
  if (!after.empty()) query += "&start-after=" + http::PercentEncoded(absl::StrCat(root, after));
  std::vector<Listed> files;
  std::string next_page;
  for (size_t pages = 0; pages < kLongestListing && files.size() <= kLongestListing; ++pages) {
    ASSIGN_OR_RETURN(const http::Response response,
                     Send(folder.bucket,
                          {.method = "GET", .url = query + next_page, .keep_bytes = kLargestPage}));
    if (!IsWhole(response) || response.status != 200 ||
        !response.body.contains("</ListBucketResult>"))
      return FailureOf("list", folder, response);
    std::string_view rest = response.body;
    for (std::string_view entry; !(entry = TakeElement(rest, "Contents")).empty();) {
      const std::string key =
          PercentDecoded(absl::StrReplaceAll(ElementIn(entry, "Key"), {{"+", " "}}));
      Listed file = {std::string(absl::StripPrefix(key, root))};
      if (absl::SimpleAtoi(ElementIn(entry, "Size"), &file.size) && !file.name.empty())
        files.push_back(std::move(file));
    }
    if (ElementIn(response.body, "IsTruncated") != "true") return files;
    next_page = "&continuation-token=" +
                http::PercentEncoded(ElementIn(response.body, "NextContinuationToken"));
  }
  return NeedsOperator(Quoted(folder.path), " holds more than ", kLongestListing, " files");
}

absl::Status S3Store::Remove(const Location& file) {
  ASSIGN_OR_RETURN(const http::Response response,
                   Send(file.bucket, {.method = "DELETE", .url = PathOf(file)}));
  if (response.status / 100 == 2 || response.status == 404) return absl::OkStatus();
  return FailureOf("remove", file, response);
}

}  // namespace oncesink::storage
