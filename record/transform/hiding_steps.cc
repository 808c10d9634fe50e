// The steps after which a field's text cannot be read any more.

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <array>

#include "absl/log/check.h"
#include "base/owned.h"
#include "base/text.h"
#include "record/decimal.h"
#include "record/transform/step.h"

namespace oncesink::transform {
namespace {

using config::Required;
using config::Unset;

// SHA-256, or its HMAC. OpenSSL takes longer to set one up than to hash a field, so this keeps its
// contexts. A copy makes its own.
class Sha256 {
 public:
  using Digest = std::array<unsigned char, 32>;

  Sha256() = default;
  Sha256(const Sha256& /*other*/) {}
  Sha256& operator=(const Sha256&) = delete;
  ~Sha256() = default;

  Digest Of(std::string_view text) {
    const bool is_new = plain_ == nullptr;
    if (is_new) plain_.reset(EVP_MD_CTX_new());
    Digest digest;
    CHECK(EVP_DigestInit_ex2(plain_.get(), is_new ? EVP_sha256() : nullptr, nullptr) == 1 &&
          EVP_DigestUpdate(plain_.get(), text.data(), text.size()) == 1 &&
          EVP_DigestFinal_ex(plain_.get(), digest.data(), nullptr) == 1);
    return digest;
  }

  // The secret must always be the same.
  Digest Of(std::string_view text, std::string_view secret) {
    if (keyed_ == nullptr) SetSecret(secret);
    Digest digest;
    CHECK(EVP_MAC_init(keyed_.get(), nullptr, 0, nullptr) == 1 &&
          EVP_MAC_update(keyed_.get(), BytesOf(text), text.size()) == 1 &&
          EVP_MAC_final(keyed_.get(), digest.data(), nullptr, digest.size()) == 1);
    return digest;
  }

 private:
  static const unsigned char* BytesOf(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  }

  void SetSecret(std::string_view secret) {
    const Owned<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
    keyed_.reset(EVP_MAC_CTX_new(hmac.get()));
    std::string name = "SHA256";
    const std::array parameters = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, name.data(), 0),
        OSSL_PARAM_construct_end()};
    CHECK(EVP_MAC_init(keyed_.get(), BytesOf(secret), secret.size(), parameters.data()) == 1);
  }

  Owned<EVP_MD_CTX, EVP_MD_CTX_free> plain_;
  Owned<EVP_MAC_CTX, EVP_MAC_CTX_free> keyed_;
};

class HashStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, config::ListOf(FieldType()), Required(), "A null stays null.");
    options.Add("secret", secret_, config::Secret(config::Text()), Unset("plain SHA-256"),
                "The key of the HMAC. Without one, a guess at an email address can be tested.");
  }

  absl::Status Apply(Draft& draft) override {
    for (const Selector& field : fields_) {
      RETURN_IF_ERROR(Convert(
          draft, field, DeclaredType::kText, [&](const Value& value) { return Hash(value, draft); },
          Draft::IfAbsent::kPassIfSure));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return fields_; }
  std::vector<Alteration> Alterations() const override {
    return AlterationsOf(fields_, "hash " + secret_.value_or(""));
  }
  bool hides() const override { return true; }

 private:
  absl::StatusOr<Value> Hash(const Value& value, Draft& draft) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    draft.Hide(value);
    std::string json;
    if (value.is_container()) AppendJson(value, json);
    const std::string_view text = value.is_container() ? json : value.text();
    const Sha256::Digest digest = secret_ ? sha256_.Of(text, *secret_) : sha256_.Of(text);
    std::array<char, 2 * sizeof(digest)> hex{};
    for (size_t i = 0; i < digest.size(); ++i) {
      hex[2 * i] = kDigits[digest[i] >> 4];
      hex[2 * i + 1] = kDigits[digest[i] & 15];
    }
    ASSIGN_OR_RETURN(const std::string_view kept, draft.Keep({hex.data(), hex.size()}));
    return Value::String(kept).As(DeclaredType::kText);
  }

  std::vector<Selector> fields_;
  std::optional<std::string> secret_;
  Sha256 sha256_;
};

// Returns what stands for "nothing" in the value's type.
Value BlankOf(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kBool:
      return Value::Bool(false);
    case Value::Kind::kNumber:
      return Value::Number("0", value.unit());
    case Value::Kind::kBytes:
      return Value::Bytes("");
    case Value::Kind::kArray:
      return Value::Array({});
    case Value::Kind::kObject:
      return Value::Object({});
    default:
      break;
  }
  switch (value.type()) {
    case DeclaredType::kDate:
      return Value::String("1970-01-01");
    case DeclaredType::kTime:
      return Value::String("00:00:00");
    case DeclaredType::kTimestamp:
      return Value::String("1970-01-01T00:00:00");
    case DeclaredType::kInstant:
      return Value::String("1970-01-01T00:00:00Z");
    default:
      return Value::String("");
  }
}

class MaskStep final : public Step {
 public:
  void Declare(config::Options& options) override {
    options.Add("fields", fields_, config::ListOf(FieldType()), Required(), "A null stays null.");
    options.Add("keep_last", keep_last_, config::Integer(0, 1000), config::Default("0"),
                "So many characters stay, and each other one becomes `*`.");
    options.Add("with", with_, TextOrEmpty(), Unset(),
                "This replaces the whole, whatever its length.");
    options.Add("keep_type", keeps_type_, config::Boolean(), config::Default("false"),
                "A number stays a number, and so on. Without `with`, the value becomes its type's "
                "blank: `0`, `\"\"`, `false`, `[]`, or the start of 1970.");
  }

  void Check(const config::Options& options) override {
    if (keep_last_ > 0 && (with_ || keeps_type_))
      options.Fail("keep_last", "cannot go with `with` or keep_type, which replace the whole");
  }

  absl::Status Apply(Draft& draft) override {
    for (const Selector& field : fields_) {
      RETURN_IF_ERROR(Convert(
          draft, field, keeps_type_ ? DeclaredType::kNone : DeclaredType::kText,
          [&](const Value& value) { return Mask(value, draft); }, Draft::IfAbsent::kPassIfSure));
    }
    return absl::OkStatus();
  }

  std::vector<Selector> Targets() const override { return fields_; }
  std::vector<Alteration> Alterations() const override {
    return AlterationsOf(
        fields_, absl::StrCat("mask ", keep_last_, keeps_type_ ? "t" : "-", with_.value_or("")));
  }
  bool hides() const override { return true; }

 private:
  absl::StatusOr<Value> Mask(const Value& value, Draft& draft) const {
    draft.Hide(value);
    if (keeps_type_ && !with_) {
      const bool is_document = value.type() == DeclaredType::kJson;
      return BlankOf(value).As(is_document ? DeclaredType::kStructure : value.type());
    }
    if (keeps_type_ && value.kind() == Value::Kind::kNumber) {
      if (!IsJsonNumber(*with_)) return BadData("it is a number, and `with` is not");
      return Value::Number(*with_).As(value.type());
    }
    if (!with_ && (value.is_container() || !IsUtf8(value.text())))
      return BadData(draft.Show(value),
                     " has no characters to mask; set `with`, or name its fields");
    ASSIGN_OR_RETURN(const std::string_view text,
                     draft.Keep(with_ ? *with_ : Starred(value.text())));
    return Value::String(text).As(DeclaredType::kText);
  }

  std::string Starred(std::string_view text) const {
    size_t start = text.size();
    for (int64_t kept = 0; kept < keep_last_ && start > 0;) {
      const bool begins_character = (text[--start] & 0xC0) != 0x80;
      if (begins_character) ++kept;
    }
    return std::string(CountCharacters(text.substr(0, start)), '*').append(text.substr(start));
  }

  std::vector<Selector> fields_;
  int64_t keep_last_ = 0;
  std::optional<std::string> with_;
  bool keeps_type_ = false;
};

}  // namespace

std::vector<StepKind> HidingSteps() {
  return {KindOf<HashStep>("hash", "Replaces fields by the HMAC-SHA256 of their text, in hex."),
          KindOf<MaskStep>("mask", "Replaces fields by stars, or by a fixed text.")};
}

}  // namespace oncesink::transform
