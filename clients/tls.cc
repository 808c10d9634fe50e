#include "clients/tls.h"

namespace oncesink {

void DeclareTls(config::Options& options, TlsFiles& tls) {
  using config::Unset;
  options.Add("tls.ca_file", tls.ca, config::Path(), Unset("the system's"),
              "The PEM certificates to trust.");
  options.Add("tls.cert_file", tls.certificate, config::Path(), Unset(),
              "A client certificate, in PEM.");
  options.Add("tls.key_file", tls.key, config::Path(), Unset("in `tls.cert_file`"),
              "Its private key, with no passphrase.");
}

void CheckTls(const config::Options& options, const TlsFiles& tls) {
  if (!tls.key.empty() && tls.certificate.empty())
    options.Fail("tls.cert_file", "is required with tls.key_file");
}

}  // namespace oncesink
