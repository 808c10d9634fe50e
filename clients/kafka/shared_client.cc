#include "clients/kafka/shared_client.h"

#include "absl/base/no_destructor.h"

namespace oncesink::kafka {
namespace {

struct SharedClients {
  absl::Mutex mutex;
  std::map<Client::Values, std::weak_ptr<Client>> by_properties ABSL_GUARDED_BY(mutex);
};

}  // namespace

absl::StatusOr<std::shared_ptr<Client>> SharedClient(const Properties& properties) {
  // A reference to a file may give another password than it did for an earlier caller.
  Client::Values values;
  for (const auto& [name, value] : properties) {
    if (IsGroupProperty(name)) continue;
    ASSIGN_OR_RETURN(values[name], value.Get());
  }

  static absl::NoDestructor<SharedClients> clients;
  const absl::MutexLock lock(clients->mutex);
  std::erase_if(clients->by_properties, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Client>& known = clients->by_properties[values];
  std::shared_ptr<Client> client = known.lock();
  // A handle that has had trouble may hold an old certificate, which a restart must read again.
  if (client != nullptr && client->last_error().empty()) return client;
  ASSIGN_OR_RETURN(client, Client::Create({properties, Log()}));
  known = client;
  return client;
}

}  // namespace oncesink::kafka
