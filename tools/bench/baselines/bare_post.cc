// The least that sends requests with libcurl's multi interface: each line of a file as one POST
// with a key, on connections that are kept. It reads no Kafka, keeps no order and stores nothing.
//
//   bare_post URL FILE CONCURRENCY

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "curl/curl.h"

namespace {

using Long = long;  // NOLINT(google-runtime-int)

struct Slot {
  CURL* easy = curl_easy_init();
  curl_slist* headers = nullptr;
  std::string body;
};

void Require(bool ok, const char* problem) {
  if (ok) return;
  std::fprintf(stderr, "bare_post: %s\n", problem);
  std::_Exit(EXIT_FAILURE);
}

// Returns whether there was another line.
bool StartNext(std::istream& lines, int64_t number, Slot& slot, CURLM* multi) {
  if (!std::getline(lines, slot.body)) return false;
  curl_slist_free_all(slot.headers);
  slot.headers = curl_slist_append(nullptr, "Content-Type: application/json");
  curl_slist_append(slot.headers, ("Idempotency-Key: " + std::to_string(number)).c_str());
  curl_easy_setopt(slot.easy, CURLOPT_HTTPHEADER, slot.headers);
  curl_easy_setopt(slot.easy, CURLOPT_POSTFIELDS, slot.body.c_str());
  curl_multi_add_handle(multi, slot.easy);
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  Require(argc == 4, "usage: bare_post URL FILE CONCURRENCY");
  std::ifstream lines(argv[2]);
  curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = curl_multi_init();
  std::vector<Slot> slots(std::strtoul(argv[3], nullptr, 10));
  curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, static_cast<Long>(slots.size()));

  int64_t started = 0;
  for (Slot& slot : slots) {
    curl_easy_setopt(slot.easy, CURLOPT_URL, argv[1]);
    curl_easy_setopt(slot.easy, CURLOPT_PRIVATE, &slot);
    curl_easy_setopt(slot.easy, CURLOPT_NOSIGNAL, Long{1});
    started += StartNext(lines, started, slot, multi) ? 1 : 0;
  }
  for (int64_t ended = 0; ended < started;) {
    int count = 0;
    curl_multi_perform(multi, &count);
    const int64_t before = ended;
    while (const CURLMsg* message = curl_multi_info_read(multi, &count)) {
      Slot* slot = nullptr;
      Long status = 0;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &slot);
      curl_easy_getinfo(slot->easy, CURLINFO_RESPONSE_CODE, &status);
      Require(status == 204, "a request failed");
      curl_multi_remove_handle(multi, slot->easy);
      ++ended;
      started += StartNext(lines, started, *slot, multi) ? 1 : 0;
    }
    if (ended == before) curl_multi_poll(multi, nullptr, 0, 1000, nullptr);
  }
  std::_Exit(EXIT_SUCCESS);
}
