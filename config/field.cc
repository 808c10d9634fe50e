#include "config/field.h"

#include "config/reference.h"

namespace oncesink::config {

Field Field::Member(const Node& node, std::string_view key) const {
  return {node, absl::StrCat(path_, path_.empty() ? "" : ".", key), *problems_, allowance_};
}

Field Field::Element(const Node& node, size_t index) const {
  return {node, absl::StrCat(path_, "[", index, "]"), *problems_, allowance_};
}

std::nullopt_t Field::Fail(std::string_view message) const {
  problems_->push_back(absl::StrCat(path_, path_.empty() ? "" : ": ", message));
  return std::nullopt;
}

std::optional<std::string> Field::Text() const {
  if (node_->kind == Node::Kind::kList) return Fail("expected one value, not a list");
  if (node_->kind == Node::Kind::kObject) return Fail("expected one value, not an object");
  if (node_->kind == Node::Kind::kNull) return Fail("expected a value, not null");
  absl::StatusOr<std::string> text = Resolve(node_->text, allowance_);
  if (!text.ok()) return Fail(text.status().message());
  if (text->contains('\0')) return Fail("holds a NUL character");
  return *std::move(text);
}

bool Field::MayOpen(std::string_view path) const {
  // What an allowed reference holds is the operator's own choice.
  if (is_trusted() || IsReference(node_->text)) return true;
  const absl::Status allowed = allowance_->Check(absl::StrCat("file:", path));
  if (!allowed.ok()) Fail(allowed.message());
  return allowed.ok();
}

}  // namespace oncesink::config
