#include "base/secrets.h"

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace oncesink {
namespace {

TEST(MasksTest, TheLongestTextWinsAndAShortOneMustBeAWord) {
  Masks masks;
  masks.Add("abc");
  masks.Add("secret");
  masks.Add("password", "${env:password}");
  masks.Add("password-2");
  const std::string once = masks.Apply("abc secret secretary xpassword password-2");
  EXPECT_EQ(once, "abc [secret] secretary x${env:password} [secret]");
  EXPECT_EQ(masks.Apply(once), once);
}

TEST(HeldSecretsTest, ASecretIsMaskedUntilItsLastHolderEnds) {
  {
    HeldSecrets outer;
    outer.Add("held-twice");
    {
      HeldSecrets inner;
      const HeldSecrets::Collector collector(inner);
      RememberSecret("held-twice", kMask);
      RememberSecret("held-once", kMask);
      EXPECT_EQ(Redact("held-twice held-once"), "[secret] [secret]");
    }
    EXPECT_EQ(Redact("held-twice held-once"), "[secret] held-once");
  }
  EXPECT_EQ(Redact("held-twice"), "held-twice");
}

TEST(HeldSecretsTest, NoNumberOfOthersPushesOutOneThatIsInUse) {
  HeldSecrets held;
  held.Add("of-a-config");
  for (int i = 0; i < 20'000; ++i) {
    RememberSecret(absl::StrCat("rotated-", i, "."), kMask);
    RememberSecret("read-again", kMask);
  }
  EXPECT_EQ(Redact("of-a-config read-again rotated-19999. rotated-0."),
            "[secret] [secret] [secret] rotated-0.");
}

}  // namespace
}  // namespace oncesink
