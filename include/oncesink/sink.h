// All that a sink of your own needs: see docs/write-a-sink.md. It takes C++17, and stays
// source-compatible in every later release.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#define ONCESINK_EXPORT __attribute__((visibility("default")))

namespace oncesink::sdk {

// The kind decides what happens next. The message is for the operator, and must hold no secret.
struct [[nodiscard]] Status {
  enum class Kind { kOk, kIgnored, kRejected, kUnavailable, kFatal };

  static Status Ok() { return {}; }
  // Only from Write: the sink has, as configured, no use for the record. It counts as filtered.
  static Status Ignored() { return {Kind::kIgnored, ""}; }
  // Only from Write: this record is wrong and its neighbours are not. It becomes a dead letter.
  static Status Rejected(std::string why) { return {Kind::kRejected, std::move(why)}; }
  // An outage, a full disk or a lock: waiting may help. The worker tries again, on a new Sink.
  static Status Unavailable(std::string why) { return {Kind::kUnavailable, std::move(why)}; }
  // Only a person can mend this. The connector stops.
  static Status Fatal(std::string why) { return {Kind::kFatal, std::move(why)}; }

  bool ok() const { return kind == Kind::kOk; }

  Kind kind = Kind::kOk;
  std::string message;
};

// A part of a record, whatever its format was.
struct Value {
  enum class Kind { kAbsent, kNull, kBool, kNumber, kString, kBytes, kArray, kObject };

  Kind kind = Kind::kAbsent;
  // A number with all its digits, "true" or "false", a string, bytes, or a container's JSON.
  std::string text;
};

// A decoded record that is no duplicate. It lasts for one call.
class Record {
 public:
  virtual bool is_tombstone() const = 0;
  // Takes a selector such as value.items[0].sku, key, headers.trace-id or offset. One that is not
  // well-formed stops the connector.
  virtual Value Select(std::string_view selector) const = 0;

 protected:
  ~Record() = default;
};

// One connection to a store that has transactions. Beside its records it keeps rows of bytes for
// the worker, which builds the ledger and the fencing from them.
//
// One thread at a time uses it, but several connections are open at once, also in other processes.
// Every call must return within a bounded time. An exception counts as Status::Fatal.
class Sink {
 public:
  enum class Access { kRead, kWrite };
  // Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  // It may come inside a transaction, and must then roll that back.
  virtual ~Sink() = default;

  // The first call. It connects, and finds what is known to be wrong before any record.
  virtual Status Open() = 0;

  // A transaction sees one state of the store, with every commit that ended before it began: a
  // replica will not do. Those that write must not overlap, unless the store fails one of two that
  // touch the same rows. One that only reads must change nothing.
  virtual Status Begin(Access access) = 0;
  // Stores all since Begin, durably, or none of it. After a failure the worker finds out which.
  virtual Status Commit() = 0;
  virtual void Rollback() = 0;

  // The rest are called only inside a transaction.

  // A record that is rejected or ignored must leave no effect, and the transaction as it was.
  virtual Status Write(const Record& record) = 0;

  // The worker's rows. A key is ASCII of up to 1 KiB, and a value is any bytes, or none. Erasing a
  // key that is not there succeeds.
  virtual Status Put(std::string_view key, std::string_view value) = 0;
  virtual Status Erase(std::string_view key) = 0;
  // Visits the keys from `first` up to but without `end`, in the order of their bytes.
  virtual Status Scan(std::string_view first, std::string_view end, const Visitor& visit) = 0;
};

// A key of the config's `sink` object. Its value is text, in which references have been resolved.
struct Key {
  // The kind also says what the API shows of the value. A hidden one comes back as "[secret]",
  // which keeps it in an edited config, unless the config's addresses have changed.
  enum class Kind {
    kText,      // Nothing is declared, so it is hidden, and counts as an address.
    kPath,      // A file. It is shown, and counts as an address.
    kSelector,  // Shown.
    kPlain,     // Any other text that may be shown.
    kSecret,    // Hidden, and masked in every message.
    kAddress,   // A host, URL or DSN. Only its scheme, user, host and port are shown.
  };

  std::string name;
  Kind kind = Kind::kText;
  bool required = false;
  std::string help;
};

// The keys that the config sets.
using Settings = std::map<std::string, std::string>;

struct SinkType {
  std::string name;  // The config's sink.type.
  std::vector<Key> keys;
  // Called from any thread. It must not connect: Open does.
  std::function<std::unique_ptr<Sink>(const Settings&)> make;
  // Set it if transactions that write different rows do not wait for each other. With `tasks` above
  // 1, several Sinks then write one scope's records at once, and commit in turn. One that has
  // waited too long for its turn is rolled back, since an earlier one may be waiting for its locks.
  bool writes_side_by_side = false;
};

// Is the whole `oncesink` program, with these sinks beside its own. Call it before you start a
// thread.
[[noreturn]] ONCESINK_EXPORT void Main(int argc, char** argv,
                                       const std::vector<SinkType>& sinks = {});

}  // namespace oncesink::sdk
