#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "record/decoder.h"
#include "record/transform/config.h"

namespace oncesink::transform {

// Takes records through the steps of a config. One thread at a time uses it.
class Transformer {
 public:
  // It is told of the record after each step that has applied to it.
  using Observer = std::function<void(size_t step, const Record& record)>;

  // `config` must outlive the transformer, and the records that it has shaped.
  Transformer(const Config& config, const DecoderConfig& format);

  // The record must be decoded. Returns false if a step skips it. Then, and if it is bad data, the
  // record stays as it was.
  absl::StatusOr<bool> Apply(Record& record, Arena& arena, const Observer& observer = nullptr);

  // Returns the topics that the sink sees for these. With topics_vary(), none is certain.
  std::vector<std::string> TopicsAtSink(absl::Span<const std::string> topics);

 private:
  // Returns whether the step has applied.
  absl::StatusOr<bool> ApplyStep(size_t index, Draft& draft);
  absl::Status ApplyBlindly(const Step& step, Draft& draft);
  Record Finish(Draft& draft) const;

  const Config& config_;
  const UnavailableMarker marker_;
  const bool hides_;
  const bool changes_value_;
  const bool changes_key_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<std::string_view> spare_hidden_;
  JsonParser json_;
};

}  // namespace oncesink::transform
