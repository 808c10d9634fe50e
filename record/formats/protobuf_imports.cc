#include "record/formats/protobuf_imports.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace oncesink {
namespace {

// A file's name without its folder and ".proto", and its declarations.
using File = std::pair<std::string_view, std::string_view>;

constexpr File kGoogleTypes[] = {
    {"calendar_period", R"(enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2;
        FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; })"},
    {"color", R"(import "google/protobuf/wrappers.proto";
        message Color { float red = 1; float green = 2; float blue = 3;
          google.protobuf.FloatValue alpha = 4; })"},
    {"date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
    {"datetime", R"(import "google/protobuf/duration.proto";
        message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4;
          int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
          oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
        message TimeZone { string id = 1; string version = 2; })"},
    {"dayofweek", R"(enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2;
        WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; })"},
    {"decimal", "message Decimal { string value = 1; }"},
    {"expr", R"(message Expr { string expression = 1; string title = 2; string description = 3;
        string location = 4; })"},
    {"fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"},
    {"interval", R"(import "google/protobuf/timestamp.proto";
        message Interval { google.protobuf.Timestamp start_time = 1;
          google.protobuf.Timestamp end_time = 2; })"},
    {"latlng", "message LatLng { double latitude = 1; double longitude = 2; }"},
    {"localized_text", "message LocalizedText { string text = 1; string language_code = 2; }"},
    {"money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"},
    {"month", R"(enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3;
        APRIL = 4; MAY = 5; JUNE = 6; JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10;
        NOVEMBER = 11; DECEMBER = 12; })"},
    {"phone_number", R"(message PhoneNumber {
        message ShortCode { string region_code = 1; string number = 2; }
        oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; })"},
    {"postal_address", R"(message PostalAddress { int32 revision = 1; string region_code = 2;
        string language_code = 3; string postal_code = 4; string sorting_code = 5;
        string administrative_area = 6; string locality = 7; string sublocality = 8;
        repeated string address_lines = 9; repeated string recipients = 10;
        string organization = 11; })"},
    {"quaternion",
     "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"},
    {"timeofday", R"(message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3;
        int32 nanos = 4; })"}};

constexpr File kConfluentFiles[] = {
    // This file's extensions are left out, since custom options are dropped from every schema.
    {"meta", R"(package confluent;
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3;
          repeated Rule rules = 4; }
        message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; })"},
    {"type/decimal", R"(package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; })"},
    {"type/variant", R"(package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; })"},
    // Confluent's Python client has the decimal under this name.
    {"types/decimal", R"(import public "confluent/type/decimal.proto";)"}};

}  // namespace

std::optional<std::string> StandardProtobufImport(std::string_view name) {
  constexpr std::string_view kSyntax = R"(syntax = "proto3"; )";
  if (!absl::ConsumeSuffix(&name, ".proto")) return std::nullopt;
  if (absl::ConsumePrefix(&name, "google/type/")) {
    for (const auto& [file, text] : kGoogleTypes) {
      if (file == name) return absl::StrCat(kSyntax, "package google.type; ", text);
    }
  } else if (absl::ConsumePrefix(&name, "confluent/")) {
    for (const auto& [file, text] : kConfluentFiles) {
      if (file == name) return absl::StrCat(kSyntax, text);
    }
  }
  return std::nullopt;
}

}  // namespace oncesink
