#include "clients/redis/connection.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/cleanup/cleanup.h"
#include "clients/redis/sentinels.h"
#include "hiredis/hiredis.h"

namespace oncesink::redis {
namespace {

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);
// A replaced primary goes on taking writes for seconds, and loses them all.
constexpr absl::Duration kAskSentinelsEvery = absl::Milliseconds(250);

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

Reply Convert(const redisReply& raw, bool is_cluster, absl::Status& refusal) {
  Reply reply = {.is_nil = raw.type == REDIS_REPLY_NIL,
                 .is_error = raw.type == REDIS_REPLY_ERROR,
                 .number = raw.integer};
  if (raw.str != nullptr) reply.text.assign(raw.str, raw.len);
  if (reply.is_error && refusal.ok()) {
    const bool is_redirect = reply.text.starts_with("MOVED") || reply.text.starts_with("ASK");
    refusal = is_redirect && !is_cluster ? ClusterIsRefused() : StatusOfError(reply.text);
  }
  reply.items.reserve(raw.elements);
  for (const redisReply* item : absl::MakeSpan(raw.element, raw.elements))
    reply.items.push_back(Convert(*item, is_cluster, refusal));
  return reply;
}

}  // namespace

absl::Status StatusOfError(std::string_view error) {
  // For a command that it does not know, Redis repeats the arguments, and those of AUTH are secret.
  error = error.substr(0, error.find(", with args"));
  const auto is = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [&](std::string_view start) { return error.starts_with(start); });
  };
  if (is({"CROSSSLOT"}) || error.contains("cluster mode")) return ClusterIsRefused();
  if (is({"MOVED",
          "ASK",
          "CLUSTERDOWN",
          "OOM",
          "LOADING",
          "BUSY",
          "READONLY",
          "MASTERDOWN",
          "MISCONF",
          "NOREPLICAS",
          "NOSCRIPT",
          "EXECABORT",
          "TRYAGAIN",
          "UNBLOCKED",
          "NOPERM",
          "NOAUTH",
          "WRONGPASS",
          "DENIED",
          "ERR max number of clients",
          "ERR ACL failure",
          "ERR The user executing",
          "ERR Script killed"})) {
    return Unavailable("Redis: ", error);
  }
  return NeedsOperator("Redis: ", error);
}

absl::Status ClusterIsRefused() {
  return NeedsOperator("Redis runs in cluster mode; set sink.cluster to true");
}

Connection::Connection(Settings settings)
    : settings_(std::move(settings)),
      sentinels_(settings_.sentinel.addresses.empty() ? nullptr
                                                      : std::make_unique<Sentinels>(settings_)),
      context_(nullptr, redisFree) {}

Connection::Connection(Settings settings, Node node)
    : settings_(std::move(settings)),
      has_fixed_node_(true),
      node_(std::move(node)),
      context_(nullptr, redisFree) {}

Connection::~Connection() = default;

void Connection::Interrupt() {
  waiter_.Interrupt();
  if (sentinels_ != nullptr) sentinels_->Interrupt();
}

void Connection::Close() {
  stream_.reset();
  context_.reset();
}

absl::Status Connection::Open() {
  ASSIGN_OR_RETURN(const std::vector<std::string> urls, settings_.Urls());
  absl::StatusOr<Address> address = Address::ParseLogin(urls.front());
  if (!address.ok()) return Unavailable("the Redis URL has changed: ", address.status().message());
  ASSIGN_OR_RETURN(const std::string user, settings_.user ? settings_.user->Get() : address->user);
  ASSIGN_OR_RETURN(const std::string password,
                   settings_.password ? settings_.password->Get() : address->password);
  if (sentinels_ != nullptr) {
    ASSIGN_OR_RETURN(node_, sentinels_->FindPrimary());
    ask_sentinels_at_ = clock_.Steady() + kAskSentinelsEvery;
  } else if (!has_fixed_node_) {
    node_ = {address->host, address->port};
  }
  const std::string place = absl::StrCat("Redis at ", node_);

  const timeval timeout = absl::ToTimeval(std::min(kConnectTimeout, settings_.timeout));
  context_.reset(redisConnectWithTimeout(node_.host.c_str(), node_.port, timeout));
  if (context_ == nullptr || context_->err != 0)
    return Unavailable(place, ": ", context_ != nullptr ? context_->errstr : "out of memory");
  round_trip_ = absl::InfiniteDuration();
  redisEnableKeepAlive(context_.get());
  stream_.emplace(context_->fd);
  if (address->tls)
    RETURN_IF_ERROR(
        At(place, stream_->StartTls(node_.host, settings_.tls, waiter_, settings_.timeout)));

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

// While no Sentinel answers, none can fail over either, so the primary stays.
absl::Status Connection::Prepare() {
  if (context_ == nullptr) return Open();
  if (sentinels_ == nullptr || clock_.Steady() < ask_sentinels_at_) return absl::OkStatus();
  const absl::StatusOr<Node> primary = sentinels_->FindPrimary();
  ask_sentinels_at_ = clock_.Steady() + kAskSentinelsEvery * (primary.ok() ? 1 : 40);
  if (!primary.ok() || *primary == node_) return absl::OkStatus();
  return Unavailable("the Sentinels have made ", *primary, " the primary, in place of ", node_);
}

absl::StatusOr<std::vector<Reply>> Connection::Send(bool writes, absl::Status& refusal) {
  const absl::Cleanup clear = [this] {
    request_.clear();
    queued_ = 0;
  };
  RETURN_IF_ERROR(Prepare());
  const absl::Duration sent_at = clock_.Steady();
  absl::StatusOr<std::vector<Reply>> replies = Exchange(request_, queued_, refusal);
  if (replies.ok() && queued_ > 0) round_trip_ = std::min(round_trip_, clock_.Steady() - sent_at);
  if (replies.ok()) return replies;
  const std::string place = has_fixed_node_ ? absl::StrCat("Redis at ", node_) : "Redis";
  return writes ? ReplyLost(place, ": ", replies.status().message()) : At(place, replies.status());
}

absl::StatusOr<std::vector<Reply>> Connection::Flush(bool writes) {
  absl::Status refusal;
  absl::StatusOr<std::vector<Reply>> replies = Send(writes, refusal);
  if (!refusal.ok()) replies = refusal;
  // After a failover, only a new connection finds the new primary.
  if (!replies.ok()) Close();
  return replies;
}

absl::StatusOr<std::vector<Reply>> Connection::FlushWithErrors() {
  absl::Status refusal;
  absl::StatusOr<std::vector<Reply>> replies = Send(/*writes=*/false, refusal);
  if (!replies.ok()) Close();
  return replies;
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
      replies.push_back(Convert(*static_cast<redisReply*>(raw), settings_.is_cluster, refusal));
    }
  }
  return replies;
}

}  // namespace oncesink::redis
