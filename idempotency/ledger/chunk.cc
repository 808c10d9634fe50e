#include "idempotency/ledger/chunk.h"

#include "base/bytes.h"

namespace oncesink {
namespace {

constexpr uint64_t kChunkVersion = 1;
constexpr size_t kSmallestEntry = sizeof(Fingerprint) + 2;

// Producers choose timestamps freely, so differences wrap around instead of overflowing.
int64_t Minus(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) - b); }
int64_t Plus(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }

}  // namespace

std::string Pack(absl::Span<const Delivery> deliveries) {
  std::string packed;
  packed.reserve(deliveries.size() * (kSmallestEntry + 1) + 24);
  AppendVarint(kChunkVersion, packed);
  AppendVarint(deliveries.size(), packed);
  Delivery previous;
  for (const Delivery& delivery : deliveries) {
    packed += delivery.fingerprint.view();
    AppendSignedVarint(Minus(delivery.time_ms, previous.time_ms), packed);
    AppendSignedVarint(
        Minus(std::to_underlying(delivery.offset), std::to_underlying(previous.offset)), packed);
    previous = delivery;
  }
  return packed;
}

absl::StatusOr<std::vector<Delivery>> Unpack(const Chunk& chunk) {
  const auto refuse = [&](std::string_view why) {
    return NeedsOperator("the ledger's chunk ", chunk.ref.id, " of ", chunk.ref.partition, " ",
                         why);
  };
  constexpr std::string_view kDamaged =
      "is damaged; restore it, or give up the remembered IDs with: oncesink ledger forget-ids FILE";

  ByteReader reader(chunk.packed);
  const uint64_t version = reader.Varint();
  if (version > kChunkVersion) return refuse("was written by a newer oncesink; upgrade this one");
  const uint64_t count = reader.Varint();
  if (version == 0 || count > chunk.packed.size() / kSmallestEntry) return refuse(kDamaged);

  std::vector<Delivery> deliveries(count);
  Delivery previous;
  for (Delivery& delivery : deliveries) {
    delivery.fingerprint = Fingerprint::From(reader.Take(sizeof(Fingerprint)));
    delivery.time_ms = Plus(previous.time_ms, reader.SignedVarint());
    delivery.offset = Offset{Plus(std::to_underlying(previous.offset), reader.SignedVarint())};
    previous = delivery;
  }
  if (!reader.ok() || reader.has_more()) return refuse(kDamaged);
  return deliveries;
}

}  // namespace oncesink
