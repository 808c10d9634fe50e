#include "clients/redis/connection.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "hiredis/hiredis.h"

namespace oncesink::redis {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);

constexpr size_t kLongestHeader = 24;

char* EndLine(char* to) { return std::copy_n("\r\n", 2, to); }

char* PutHeader(char kind, size_t count, char* to) {
  *to = kind;
  return EndLine(std::to_chars(to + 1, to + kLongestHeader, count).ptr);
}

// hiredis's own formatter allocates for each command, and copies each word twice.
void Encode(Command command, std::string& out) {
  const size_t start = out.size();
  size_t room = kLongestHeader;
  for (const std::string_view word : command) room += kLongestHeader + word.size() + 2;
  out.resize_and_overwrite(start + room, [&](char* bytes, size_t) {
    char* to = PutHeader('*', command.size(), bytes + start);
    for (const std::string_view word : command)
      to = EndLine(std::ranges::copy(word, PutHeader('$', word.size(), to)).out);
    return to - bytes;
  });
}

absl::Status Classify(std::string_view error) {
  // For a command that it does not know, Redis repeats the arguments, and those of AUTH are secret.
  error = error.substr(0, error.find(", with args"));
  const auto is = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return error.starts_with(start); });
  };
  if (is({"MOVED", "ASK", "CLUSTERDOWN", "CROSSSLOT"}) || error.contains("cluster mode"))
    return ClusterIsRefused();
  if (is({"OOM", "LOADING", "BUSY", "READONLY", "MASTERDOWN", "MISCONF", "NOREPLICAS", "NOSCRIPT",
          "EXECABORT", "TRYAGAIN", "UNBLOCKED", "NOPERM", "NOAUTH", "WRONGPASS", "DENIED",
          "ERR max number of clients", "ERR ACL failure", "ERR The user executing",
          "ERR Script killed"})) {
    return Unavailable("Redis: ", error);
  }
  return NeedsOperator("Redis: ", error);
}

Reply Convert(const redisReply& raw, absl::Status& refusal) {
  Reply reply = {.is_nil = raw.type == REDIS_REPLY_NIL, .number = raw.integer};
  if (raw.str != nullptr) reply.text.assign(raw.str, raw.len);
  if (raw.type == REDIS_REPLY_ERROR) refusal.Update(Classify(reply.text));
  reply.items.reserve(raw.elements);
  for (const redisReply* item : absl::MakeSpan(raw.element, raw.elements))
    reply.items.push_back(Convert(*item, refusal));
  return reply;
}

}  // namespace

absl::Status ClusterIsRefused() {
  return NeedsOperator(
      "Redis runs in cluster mode, where records and the ledger lie in different slots and cannot "
      "change in one step; use a server that is not a cluster");
}

Connection::Connection(Settings settings)
    : settings_(std::move(settings)), context_(nullptr, redisFree) {}

void Connection::Close() {
  stream_.reset();
  context_.reset();
}

absl::Status Connection::Open() {
  ASSIGN_OR_RETURN(const std::string url, settings_.url.Get());
  absl::StatusOr<Address> address = Address::Parse(url);
  if (!address.ok()) return Unavailable("the Redis URL has changed: ", address.status().message());
  ASSIGN_OR_RETURN(const std::string user, settings_.user ? settings_.user->Get() : address->user);
  ASSIGN_OR_RETURN(const std::string password,
                   settings_.password ? settings_.password->Get() : address->password);
  const std::string place = absl::StrCat("Redis at ", address->host, ":", address->port);

  const timeval timeout = absl::ToTimeval(std::min(kConnectTimeout, settings_.timeout));
  context_.reset(redisConnectWithTimeout(address->host.c_str(), address->port, timeout));
  if (context_ == nullptr || context_->err != 0)
    return Unavailable(place, ": ", context_ != nullptr ? context_->errstr : "out of memory");
  round_trip_ = absl::InfiniteDuration();
  redisEnableKeepAlive(context_.get());
  stream_.emplace(context_->fd);
  if (address->tls)
    RETURN_IF_ERROR(
        At(place, stream_->StartTls(address->host, settings_.tls, waiter_, settings_.timeout)));

  std::string greeting;
  size_t count = 0;
  const auto add = [&](Command command) {
    Encode(command, greeting);
    ++count;
  };
  if (!user.empty() || !password.empty())
    add({"AUTH", user.empty() ? "default" : std::string_view(user), password});
  if (address->database != 0) add({"SELECT", absl::StrCat(address->database)});
  absl::Status refusal;
  RETURN_IF_ERROR(At(place, Exchange(greeting, count, refusal).status()));
  return refusal;
}

void Connection::Queue(Command command) {
  Encode(command, request_);
  ++queued_;
}

absl::StatusOr<std::vector<Reply>> Connection::Flush(bool writes) {
  absl::Status status = context_ != nullptr ? absl::OkStatus() : Open();
  absl::StatusOr<std::vector<Reply>> replies;
  if (status.ok()) {
    const absl::Duration sent_at = clock_.Steady();
    replies = Exchange(request_, queued_, status);
    if (replies.ok() && queued_ > 0) round_trip_ = std::min(round_trip_, clock_.Steady() - sent_at);
    if (!replies.ok() && status.ok()) {
      status =
          writes ? ReplyLost("Redis: ", replies.status().message()) : At("Redis", replies.status());
    }
  }
  request_.clear();
  queued_ = 0;
  if (status.ok()) return replies;
  // After a failover, only a new connection finds the new primary.
  Close();
  return status;
}

absl::StatusOr<Reply> Connection::Run(Command command, bool writes) {
  Queue(command);
  ASSIGN_OR_RETURN(std::vector<Reply> replies, Flush(writes));
  return std::move(replies.back());
}

absl::StatusOr<std::vector<Reply>> Connection::Exchange(std::string_view request, size_t count,
                                                        absl::Status& refusal) {
  std::vector<Reply> replies;
  replies.reserve(count);
  std::array<char, 1 << 16> buffer;
  while (replies.size() < count) {
    ASSIGN_OR_RETURN(const size_t written, request.empty() ? 0 : stream_->Write(request));
    request.remove_prefix(written);
    ASSIGN_OR_RETURN(const size_t read, stream_->Read(absl::MakeSpan(buffer)));
    if (written + read == 0)
      RETURN_IF_ERROR(waiter_.Wait(stream_->socket(), !request.empty(), settings_.timeout));

    redisReaderFeed(context_->reader, buffer.data(), read);
    for (void* raw = nullptr; replies.size() < count; freeReplyObject(raw)) {
      if (redisReaderGetReply(context_->reader, &raw) != REDIS_OK)
        return Unavailable("this is not a Redis server, or it wants TLS");
      if (raw == nullptr) break;
      replies.push_back(Convert(*static_cast<redisReply*>(raw), refusal));
    }
  }
  return replies;
}

}  // namespace oncesink::redis
