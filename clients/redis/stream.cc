#include "clients/redis/stream.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "openssl/err.h"
#include "openssl/ssl.h"
#include "openssl/x509v3.h"

namespace oncesink::redis {
namespace {

using Context = std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)>;

std::string TlsError() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

// The files are read for each connection, so that renewed certificates are picked up.
absl::StatusOr<Context> MakeContext(const TlsFiles& files) {
  Context context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX* raw = context.get();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_verify(raw, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(raw, SSL_MODE_ENABLE_PARTIAL_WRITE);
  // Or OpenSSL would ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return -1; });
  if ((files.ca.empty() ? SSL_CTX_set_default_verify_paths(raw)
                        : SSL_CTX_load_verify_file(raw, files.ca.c_str())) != 1) {
    return Unavailable("cannot load tls.ca_file: ", TlsError());
  }
  if (files.certificate.empty()) return context;
  if (SSL_CTX_use_certificate_chain_file(raw, files.certificate.c_str()) != 1)
    return Unavailable("cannot load tls.cert_file: ", TlsError());
  if (SSL_CTX_use_PrivateKey_file(raw, (files.key.empty() ? files.certificate : files.key).c_str(),
                                  SSL_FILETYPE_PEM) != 1) {
    return Unavailable("cannot load tls.key_file: ", TlsError());
  }
  return context;
}

absl::StatusOr<size_t> SocketResult(ssize_t result) {
  if (result > 0) return result;
  if (result == 0) return Unavailable("the connection was closed");
  if (errno == EAGAIN || errno == EINTR) return 0;
  return Unavailable(std::generic_category().message(errno));
}

}  // namespace

Stream::Stream(int socket) : socket_(socket), tls_(nullptr, SSL_free) {
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
}

absl::Status Stream::StartTls(const std::string& host, const TlsFiles& files,
                              const SocketWaiter& waiter, absl::Duration timeout) {
  ASSIGN_OR_RETURN(const Context context, MakeContext(files));
  tls_.reset(SSL_new(context.get()));
  SSL* tls = tls_.get();
  X509_VERIFY_PARAM* verify = SSL_get0_param(tls);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(verify, host.c_str()) == 1;
  const bool named =
      is_address || (X509_VERIFY_PARAM_set1_host(verify, host.data(), host.size()) == 1 &&
                     SSL_set_tlsext_host_name(tls, host.c_str()) == 1);
  if (!named || SSL_set_fd(tls, socket_) != 1) return Unavailable("TLS: ", TlsError());

  ERR_clear_error();
  for (int result = SSL_connect(tls); result != 1; result = SSL_connect(tls)) {
    if (const auto verdict = SSL_get_verify_result(tls); verdict != X509_V_OK) {
      return Unavailable("TLS: the server's certificate is refused: ",
                         X509_verify_cert_error_string(verdict));
    }
    RETURN_IF_ERROR(TlsResult(result).status());
    RETURN_IF_ERROR(At("TLS handshake", waiter.Wait(socket_, SSL_want_write(tls), timeout)));
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> Stream::TlsResult(int result) {
  if (result > 0) return result;
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
  return Unavailable("TLS: ", TlsError());
}

absl::StatusOr<size_t> Stream::Read(absl::Span<char> into) {
  if (tls_ == nullptr) return SocketResult(recv(socket_, into.data(), into.size(), 0));
  ERR_clear_error();
  return TlsResult(SSL_read(tls_.get(), into.data(), static_cast<int>(into.size())));
}

absl::StatusOr<size_t> Stream::Write(std::string_view bytes) {
  if (tls_ == nullptr) return SocketResult(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL));
  ERR_clear_error();
  return TlsResult(SSL_write(tls_.get(), bytes.data(),
                             static_cast<int>(std::min<size_t>(bytes.size(), 1 << 20))));
}

}  // namespace oncesink::redis
