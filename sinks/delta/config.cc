#include "sinks/delta/config.h"

#include "absl/strings/ascii.h"
#include "base/text.h"

namespace oncesink::delta_sink {
namespace {

// A table would need column mapping for these characters.
absl::Status CheckName(std::string_view name) {
  constexpr size_t kLongestName = 255;
  if (name.empty() || name.size() > kLongestName || !IsUtf8(name) ||
      name.find_first_of(" ,;{}()=") != std::string_view::npos ||
      std::ranges::any_of(name, absl::ascii_iscntrl))
    return BadData(Quoted(name), " cannot be a name in Delta Lake");
  return absl::OkStatus();
}

constexpr table::StoreRules kDeltaRules = {
    .name = "Delta Lake",
    .check_name = CheckName,
    .max_columns = 1000,
    .declare_writes = [](config::Options& /*options*/, table::TableConfig& /*table*/) {}};

}  // namespace

void DeclareConfig(config::Options& options, Config& config) {
  options.Add("type", std::ignore, config::Word({"delta"}), config::Required(),
              "See [the Delta Lake sink](delta.md).");
  options.Add("path", config.path, storage::LocationType(), config::Required(),
              "Where the table is.");
  lake::DeclareConfig(options, kDeltaRules, config.shared);
}

void CheckConfig(const config::Options& options, Config& config) {
  lake::CheckConfig(options, config.shared);
  if (std::ranges::contains(options.written().children, "mode", &config::Node::key))
    options.Fail("mode", "this sink only appends; its page shows how to follow a change stream");
  if (config.path.contains("{{"))
    options.Fail("path", "takes no template; give each table a connector of its own");
  if (config.path.ends_with("/_delta_log")) options.Fail("path", "name the table's own folder");
  if (config.path.starts_with('/') && options.Has("s3")) options.Fail("s3", "needs an s3:// path");
  for (const lake::PartitionField& field : config.shared.partition_by) {
    if (field.transform == lake::PartitionField::Transform::kIdentity) continue;
    options.Fail("partition_by",
                 absl::StrCat("Delta Lake partitions only by columns, and not by ", field.text(),
                              "; make such a column with a transform"));
  }
}

}  // namespace oncesink::delta_sink
