#include "clients/libraries.h"

#include <dlfcn.h>
#include <hiredis.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/owned.h"
#include "curl/curl.h"
#include "libpq-fe.h"
#include "librdkafka/rdkafka.h"
#include "pqxx/version"

namespace oncesink {
namespace {

// Of Debian and Arch, of Red Hat, of SUSE, and of Alpine.
constexpr std::array kCaBundles = {"/etc/ssl/certs/ca-certificates.crt",
                                   "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                   "/etc/ssl/cert.pem"};

std::string Variable(const char* name) {
  return std::string(absl::NullSafeStringView(std::getenv(name)));
}

}  // namespace

std::string SystemCaFile() {
  if (std::string chosen = Variable("SSL_CERT_FILE"); !chosen.empty()) return chosen;
  for (const char* bundle : kCaBundles) {
    if (access(bundle, R_OK) == 0) return bundle;
  }
  return "";
}

std::string SystemCaFolder() { return Variable("SSL_CERT_DIR"); }

void AdaptLibrariesToSystem() {
  if (const std::string bundle = SystemCaFile(); !bundle.empty())
    setenv("SSL_CERT_FILE", bundle.c_str(), 1);
  // Kerberos for Kafka is a plugin, which lies beside the libraries.
  if (Dl_info kafka{}; dladdr(reinterpret_cast<void*>(&rd_kafka_version), &kafka) != 0) {
    const std::string plugins = std::filesystem::path(kafka.dli_fname).replace_filename("sasl2");
    if (access(plugins.c_str(), R_OK) == 0) setenv("SASL_PATH", plugins.c_str(), 0);
  }
}

std::vector<std::string> ClientLibraries() {
  return {absl::StrCat("librdkafka ", rd_kafka_version_str()),
          absl::StrCat("libpq ", PQlibVersion() / 10'000, ".", PQlibVersion() % 10'000),
          absl::StrCat("libpqxx ", PQXX_VERSION),
          absl::StrCat("hiredis ", HIREDIS_MAJOR, ".", HIREDIS_MINOR, ".", HIREDIS_PATCH),
          absl::StrCat("libcurl ", curl_version_info(CURLVERSION_NOW)->version),
          absl::StrCat("OpenSSL ", OpenSSL_version(OPENSSL_VERSION_STRING))};
}

std::string KafkaFeatures() {
  const Owned<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
  std::array<char, 512> features{};
  size_t size = features.size();
  rd_kafka_conf_get(conf.get(), "builtin.features", features.data(), &size);
  return features.data();
}

}  // namespace oncesink
