#pragma once

#include <functional>
#include <memory>

#include "clients/aws/credentials.h"
#include "clients/http/transport.h"
#include "clients/storage/settings.h"
#include "clients/storage/store.h"

namespace oncesink::storage {

// Keys for S3 that another server has lent.
struct LentKeys {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;
  std::string region;  // It may be empty.

  friend bool operator==(const LentKeys&, const LentKeys&) = default;
};

// A server that speaks S3. Any thread may call Interrupt.
class S3Store final : public Store {
 public:
  // `settings` must outlive it.
  S3Store(const S3Settings& settings, const aws::Settings& aws)
      : settings_(settings), aws_settings_(aws), credentials_(std::in_place, aws) {}

  absl::StatusOr<std::optional<std::string>> Get(const Location& file,
                                                 std::optional<Range> range) override;
  absl::StatusOr<bool> Put(const Location& file, std::string_view bytes, PutMode mode) override;
  absl::StatusOr<std::vector<Listed>> List(const Location& folder, std::string_view prefix,
                                           std::string_view after) override;
  absl::Status Remove(const Location& file) override;

  // Signs with these from now on. If the server refuses them, `renew` should lend new ones.
  void Borrow(const LentKeys& keys, std::function<absl::Status()> renew);
  // It fails if it is interrupted.
  absl::Status Pause(absl::Duration time) { return transport_->Wait(time).status(); }
  void Interrupt() { transport_->Interrupt(); }

 private:
  // The request's `url` is what follows the bucket's. It is tried again where that is safe.
  absl::StatusOr<http::Response> Send(const std::string& bucket, const http::Request& request);
  absl::Status Address(const std::string& bucket, http::Request& request);

  const S3Settings& settings_;
  const aws::Settings aws_settings_;
  std::optional<aws::CredentialsSource> credentials_;
  std::string region_;
  LentKeys lent_;
  std::function<absl::Status()> renew_;
  const std::unique_ptr<http::Transport> transport_ = http::MakeCurlTransport();
};

}  // namespace oncesink::storage
