// The steps that give fields other names.

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "record/transform/step.h"

namespace oncesink::transform {
namespace {

using config::Default;
using config::Required;

absl::Status Clash(std::string_view name) {
  return BadData("two fields would be named ", Quoted(name));
}

// Returns the place of a field that shares its name with an earlier one, if `is_clash` for the two.
std::optional<size_t> FindClash(absl::Span<const Value> fields,
                                absl::FunctionRef<bool(size_t, size_t)> is_clash) {
  constexpr size_t kMostToCompare = 24;
  if (fields.size() <= kMostToCompare) {
    for (size_t later = 1; later < fields.size(); ++later) {
      for (size_t i = 0; i < later; ++i) {
        if (fields[i].name() == fields[later].name() && is_clash(i, later)) return later;
      }
    }
    return std::nullopt;
  }
  absl::flat_hash_map<std::string_view, size_t> places;
  for (size_t later = 0; later < fields.size(); ++later) {
    const auto [earlier, is_first] = places.try_emplace(fields[later].name(), later);
    if (!is_first && is_clash(earlier->second, later)) return later;
  }
  return std::nullopt;
}

absl::Status RenameFields(Value& object, Draft& draft,
                          absl::FunctionRef<std::string_view(std::string_view)> new_name) {
  const absl::Span<const Value> before = object.children();
  absl::Span<Value> after;
  for (size_t i = 0; i < before.size(); ++i) {
    const std::string_view name = new_name(before[i].name());
    if (name == before[i].name()) continue;
    if (after.empty()) after = draft.arena().CopyAll(before);
    ASSIGN_OR_RETURN(const std::string_view kept, draft.Keep(name));
    after[i] = before[i].Named(kept);
  }
  if (after.empty()) return absl::OkStatus();
  // A field that was repeated before may stay so.
  const auto were_distinct = [&](size_t a, size_t b) {
    return before[a].name() != before[b].name();
  };
  if (const std::optional<size_t> clash = FindClash(after, were_distinct))
    return Clash(after[*clash].name());
  object = WithChildren(object, after);
  return absl::OkStatus();
}

// Calls `change` for each object that `field` picks.
absl::Status EditObjects(Draft& draft, const Selector& field, Draft::Change change) {
  return draft.Edit(field, Draft::IfAbsent::kPass, [&](Value& value) -> absl::Status {
    if (value.is_nullish() || draft.IsUnavailable(value)) return absl::OkStatus();
    if (value.kind() == Value::Kind::kObject) return change(value);
    return BadData(field.text(), ": ", draft.Show(value), " is not an object",
                   value.kind() == Value::Kind::kArray ? "; to reach its items, add [*]"
                   : LooksLikeDocument(value)          ? "; add it to format.json_fields"
                                                       : "");
  });
}

void DeclareObjectField(config::Options& options, Selector& field, std::string help) {
  options.Add("field", field, FieldType(), Default("value"), std::move(help));
}

void CheckIsNoHeader(const config::Options& options, const Selector& field) {
  if (field.root() == Selector::Root::kHeaders) options.Fail("field", "a header has no fields");
}

class RenameStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, ByFieldType(config::Text()), Required(),
                "The new name is a plain one, in the same object. All are renamed at once.");
  }

  void Check(const config::Options& options) override {
    for (const auto& [field, name] : fields_) {
      const std::string key = "fields." + field.text();
      const auto* old =
          field.is_whole() ? nullptr : std::get_if<std::string>(&field.steps().back());
      if (old == nullptr) {
        options.Fail(key, "must end in the name of a field");
      } else if (name.starts_with(field.TextUpTo(0) + ".")) {
        options.Fail(key, "write only the new name; to move a field elsewhere, use set and drop");
      } else if (!Add(field, *old, name)) {
        options.Fail(key, Clash(name).message());
      }
    }
    // An object's own fields come before its name changes.
    std::ranges::stable_sort(groups_, std::greater(),
                             [](const Group& group) { return group.field.depth(); });
  }

  absl::Status Apply(Draft& draft) override {
    for (const Group& group : groups_) {
      const auto new_name = [&](std::string_view name) -> std::string_view {
        const auto found = group.names.find(name);
        return found != group.names.end() ? found->second : name;
      };
      if (group.field.root() == Selector::Root::kHeaders) {
        RETURN_IF_ERROR(RenameHeaders(draft, new_name));
        continue;
      }
      const size_t depth = group.field.depth() - 1;
      RETURN_IF_ERROR(draft.Edit(group.field, depth, Draft::IfAbsent::kPass,
                                 [&](Value& object) -> absl::Status {
                                   RETURN_IF_ERROR(CheckStepFits(group.field, depth, object));
                                   return RenameFields(object, draft, new_name);
                                 }));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return FieldsOf(fields_); }
  Naming naming() const override { return Naming::kAdds; }

  std::vector<Path> Follow(const Path& path) const override {
    Path renamed = path;
    for (const auto& [field, name] : fields_) {
      if (StartsWith(path, PathOf(field))) renamed[field.depth()] = name;
    }
    return {renamed};
  }

 private:
  // The fields of one object.
  struct Group {
    Selector field;  // It is one of them.
    std::map<std::string, std::string, std::less<>> names;
  };

  // Returns false if another field gets that name.
  bool Add(const Selector& field, const std::string& old, const std::string& name) {
    const auto parent_of = [](const Selector& child) { return child.TextUpTo(child.depth() - 1); };
    auto group = std::ranges::find(groups_, parent_of(field),
                                   [&](const Group& other) { return parent_of(other.field); });
    if (group == groups_.end()) group = groups_.insert(group, {field});
    const auto gets_it = [&](const auto& entry) { return entry.second == name; };
    return std::ranges::none_of(group->names, gets_it) && group->names.emplace(old, name).second;
  }

  static absl::Status RenameHeaders(
      Draft& draft, absl::FunctionRef<std::string_view(std::string_view)> new_name) {
    const absl::Span<const Header> before = draft.record().headers;
    std::vector<Header> after(before.begin(), before.end());
    absl::flat_hash_map<std::string_view, std::string_view> old_names;
    for (Header& header : after) {
      const std::string_view old = std::exchange(header.name, new_name(header.name));
      if (old_names.try_emplace(header.name, old).first->second != old) return Clash(header.name);
    }
    draft.set_headers(after);
    return absl::OkStatus();
  }

  ByField<std::string> fields_;
  std::vector<Group> groups_;
};

class CaseStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    DeclareObjectField(options, field_, "The object whose own fields are renamed.");
    options.Add("to", to_lower_, config::Choice<bool>({"snake", "lower"}), Required(),
                "`orderID` becomes `order_id` or `orderid`.");
  }

  void Check(const config::Options& options) override { CheckIsNoHeader(options, field_); }

  absl::Status Apply(Draft& draft) override {
    return EditObjects(draft, field_, [&](Value& object) {
      return RenameFields(object, draft,
                          [this](std::string_view name) { return NewName(name, scratch_); });
    });
  }

  std::vector<Selector> Targets() const override { return {field_}; }
  Naming naming() const override { return Naming::kConverts; }

  std::vector<Path> Follow(const Path& path) const override {
    Path renamed = path;
    std::string scratch;
    if (const size_t at = field_.depth() + 1; at < path.size() && StartsWith(path, PathOf(field_)))
      renamed[at] = NewName(path[at], scratch);
    return {renamed};
  }

 private:
  std::string_view NewName(std::string_view name, std::string& scratch) const {
    const auto may_change = [](char c) { return absl::ascii_isupper(c) || c == ' ' || c == '-'; };
    if (std::ranges::none_of(name, may_change)) return name;
    scratch.clear();
    if (to_lower_) {
      scratch = absl::AsciiStrToLower(name);
    } else {
      AppendSnakeCase(name, scratch);
    }
    return scratch;
  }

  Selector field_;
  bool to_lower_ = false;
  std::string scratch_;
};

class FlattenStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    DeclareObjectField(options, field_, "The object that is flattened.");
    options.Add("separator", separator_, TextOrEmpty(), Default("_"), "It joins the names.");
  }

  void Check(const config::Options& options) override { CheckIsNoHeader(options, field_); }

  absl::Status Apply(Draft& draft) override {
    return EditObjects(draft, field_, [&](Value& object) -> absl::Status {
      if (std::ranges::none_of(object.children(), IsNested)) return absl::OkStatus();
      flat_.clear();
      prefix_.clear();
      RETURN_IF_ERROR(Gather(object, draft));
      if (const std::optional<size_t> clash = FindClash(flat_, [](size_t, size_t) { return true; }))
        return Clash(flat_[*clash].name());
      object = WithChildren(object, draft.arena().CopyAll<Value>(flat_));
      return absl::OkStatus();
    });
  }

  std::vector<Selector> Targets() const override { return {field_}; }
  Naming naming() const override { return Naming::kFlattens; }

  std::vector<Path> Follow(const Path& path) const override {
    Path flat = PathOf(field_);
    if (path.size() <= flat.size() || !StartsWith(path, flat)) return {path};
    const auto first = path.begin() + std::ssize(flat);
    const auto end = std::find(first, path.end(), "*");
    flat.push_back(absl::StrJoin(first, end, separator_));
    return {Moved(path, end - path.begin(), flat)};
  }

 private:
  // A column that a schema declares as JSON is one value.
  static bool IsNested(const Value& field) {
    return field.kind() == Value::Kind::kObject && field.type() != DeclaredType::kJson;
  }

  absl::Status Gather(const Value& object, Draft& draft) {
    const size_t prefix_size = prefix_.size();
    for (const Value& field : object.children()) {
      if (prefix_size == 0 && !IsNested(field)) {
        flat_.push_back(field);
        continue;
      }
      prefix_ += field.name();
      if (IsNested(field)) {
        prefix_ += separator_;
        RETURN_IF_ERROR(Gather(field, draft));
      } else {
        ASSIGN_OR_RETURN(const std::string_view name, draft.Keep(prefix_));
        flat_.push_back(field.Named(name));
      }
      prefix_.resize(prefix_size);
    }
    return absl::OkStatus();
  }

  Selector field_;
  std::string separator_;
  std::vector<Value> flat_;
  std::string prefix_;
};

}  // namespace

std::vector<StepKind> NamingSteps() {
  return {KindOf<RenameStep>("rename", "Gives fields other names."),
          KindOf<CaseStep>("case", "Changes the letter case of an object's names."),
          KindOf<FlattenStep>("flatten", "Turns nested objects into fields. Arrays stay.")};
}

}  // namespace oncesink::transform
