#include "clients/storage/settings.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "clients/http/client.h"
#include "clients/storage/location.h"

namespace oncesink::storage {

void DeclareS3(config::Options& options, S3Settings& settings) {
  using config::Unset;
  options.Add("s3.endpoint", settings.endpoint, http::ServerUrlType(), Unset("AWS's, by region"),
              "Of another server that speaks S3, such as MinIO.");
  options.Add("s3.path_style", settings.path_style, config::Boolean(),
              Unset("`true` with an endpoint"),
              "Whether the bucket is in a URL's path, and not in its host.");
  options.Add("s3.timeout", settings.http.timeout,
              config::Duration(absl::Milliseconds(1), absl::Hours(1)), config::Default("2m"),
              "For one request, which may carry a whole data file.");
  options.Add("s3.ca_file", settings.http.tls.ca, config::Path(), Unset("the system's"),
              "The PEM certificates to trust.");
}

config::Type<std::string> LocationType() {
  config::Shape shape = config::Text().shape;
  shape.name = "folder or S3 URL";
  return {shape, [](const config::Field& field) -> std::optional<std::string> {
            std::optional<std::string> text = config::Text().parse(field);
            if (!text) return std::nullopt;
            absl::StripAsciiWhitespace(&*text);
            if (text->starts_with('~')) return field.Fail("write the home folder out");
            std::error_code unused;
            if (!text->contains(":/")) *text = std::filesystem::absolute(*text, unused);
            const absl::StatusOr<Location> location = Location::Parse(*text);
            if (!location.ok()) return field.Fail(location.status().message());
            std::string whole = absl::StrCat("s3://", location->bucket, "/", location->path);
            if (location->is_local()) {
              whole = std::filesystem::path(location->path).lexically_normal();
              if (!field.MayOpen(whole)) return std::nullopt;
            }
            return std::string(WithoutEndSlash(whole));
          }};
}

}  // namespace oncesink::storage
