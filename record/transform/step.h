// What a kind of step supplies. A new kind is listed in config.cc.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "config/options.h"
#include "record/filter.h"
#include "record/transform/draft.h"
#include "record/transform/lineage.h"

namespace oncesink::transform {

// One step of a transform. It is pure: it uses no clock, no chance and no I/O. One thread at a time
// calls Apply, so each gets a copy.
class Step {
 public:
  virtual ~Step() = default;

  // Declares the step's own keys, and checks them once they have parsed.
  virtual void Declare(config::Options& options) = 0;
  virtual void Check(const config::Options& /*options*/) {}

  // Fails only with bad data.
  virtual absl::Status Apply(Draft& draft) = 0;

  // Returns the fields that it may change, move or remove.
  virtual std::vector<Selector> Targets() const { return {}; }
  // Returns those of them to which it gives another content.
  virtual std::vector<Alteration> Alterations() const { return {}; }
  // Returns the places at which what was at `path` may be afterwards.
  virtual std::vector<Path> Follow(const Path& path) const { return {path}; }

  enum class Naming {
    kKeeps,     // No field gets a name that it did not have.
    kAdds,      // Some may.
    kConverts,  // Afterwards every name is one that Follow leaves as it is.
    kFlattens,  // That holds too, and some names are new.
  };
  virtual Naming naming() const { return Naming::kKeeps; }

  enum class Routing { kNone, kByTopic, kByContent };
  // Returns what the topic that it gives a record depends on.
  virtual Routing routing() const { return Routing::kNone; }
  // Returns whether what it reads must appear in no message.
  virtual bool hides() const { return false; }
};

// A name that `type` takes.
struct StepKind {
  std::string name;
  std::string help;
  std::function<std::unique_ptr<Step>()> make;
  std::function<std::unique_ptr<Step>(const Step&)> copy;
};

template <typename T, typename... Arguments>
StepKind KindOf(std::string name, std::string help, Arguments... arguments) {
  return {std::move(name), std::move(help), [=] { return std::make_unique<T>(arguments...); },
          [](const Step& step) { return std::make_unique<T>(static_cast<const T&>(step)); }};
}

// Each is in the file of its name.
std::vector<StepKind> SetSteps();
std::vector<StepKind> NamingSteps();
std::vector<StepKind> PickingSteps();
std::vector<StepKind> CastSteps();
std::vector<StepKind> TimeSteps();
std::vector<StepKind> HidingSteps();
std::vector<StepKind> RoutingSteps();

// These are in step.cc.

// It is a selector into the value, the key or the headers.
config::Type<Selector> FieldType();
config::Type<std::string> TextOrEmpty();

template <typename T>
using ByField = std::vector<std::pair<Selector, T>>;

namespace internal {
config::Shape ByFieldShape(const config::Shape& value);
bool ForEachField(const config::Field& map,
                  absl::FunctionRef<bool(Selector, const config::Field&)> visit);
}  // namespace internal

// It is an object whose keys are such selectors. Their order is kept, and null is a value.
template <typename T>
config::Type<ByField<T>> ByFieldType(config::Type<T> type) {
  return {internal::ByFieldShape(type.shape), [type](const config::Field& map) {
            std::optional<ByField<T>> all(std::in_place);
            const bool ok = internal::ForEachField(map, [&](Selector field, const auto& member) {
              std::optional<T> value = type.parse(member);
              if (!value) return false;
              all->emplace_back(std::move(field), *std::move(value));
              return true;
            });
            if (!ok) all.reset();
            return all;
          }};
}

template <typename T>
std::vector<Selector> FieldsOf(const ByField<T>& map) {
  std::vector<Selector> fields;
  fields.reserve(map.size());
  for (const auto& [field, value] : map) fields.push_back(field);
  return fields;
}

// Replaces each value that `field` picks. A null only gets the type `null_type`, and a column that
// a change event leaves out stays out.
absl::Status Convert(Draft& draft, const Selector& field, DeclaredType null_type,
                     absl::FunctionRef<absl::StatusOr<Value>(const Value&)> convert,
                     Draft::IfAbsent if_absent = Draft::IfAbsent::kPass);

// Returns an alteration of each field by that method.
std::vector<Alteration> AlterationsOf(absl::Span<const Selector> fields, const std::string& method);

}  // namespace oncesink::transform
