// Makes a server on loopback seem far away. Each byte is held for half a round trip in each
// direction, and bandwidth is not limited. Prints the loopback port on which it listens.
//
//   delay_proxy SERVER_PORT ROUND_TRIP_MS

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <memory>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kNever = Clock::time_point::max();

void Require(bool ok, const char* step) {
  if (ok) return;
  std::perror(step);
  std::_Exit(EXIT_FAILURE);
}

// One direction of a connection.
class Stream {
 public:
  Stream(int from, int to, Clock::duration delay) : from_(from), to_(to), delay_(delay) {}

  // Poll skips a negative descriptor, and so does not report its hang-up again and again.
  pollfd ReadRequest() const {
    const bool can_read = !has_read_all_ && received_ - sent_ < kCapacity;
    return {.fd = can_read ? from_ : -1, .events = POLLIN};
  }
  pollfd WriteRequest() const { return {.fd = is_blocked_ ? to_ : -1, .events = POLLOUT}; }

  Clock::time_point next_due() const {
    return is_blocked_ || pieces_.empty() ? kNever : pieces_.front().due;
  }
  bool has_ended() const { return has_read_all_ && pieces_.empty(); }

  void Read() {
    // Starting over keeps to the part of the ring that is in the processor's cache.
    if (pieces_.empty()) received_ = sent_ = 0;
    const size_t start = received_ % kCapacity;
    const size_t room = std::min(kCapacity - start, kCapacity - (received_ - sent_));
    const ssize_t count = recv(from_, &ring_[start], room, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    if (count > 0) {
      received_ += count;
    } else {
      has_read_all_ = true;
    }
    pieces_.push_back({.due = Clock::now() + delay_, .end = received_, .is_last = has_read_all_});
  }

  // Sends what is due, as far as the receiver takes it.
  void Write(bool has_become_writable) {
    if (has_become_writable) is_blocked_ = false;
    while (next_due() <= Clock::now()) {
      const Piece& piece = pieces_.front();
      if (sent_ < piece.end) {
        SendUpTo(piece.end);
      } else {
        if (piece.is_last) shutdown(to_, SHUT_WR);
        pieces_.pop_front();
      }
    }
  }

 private:
  // At a round trip of 10 ms, this allows 3 GB a second.
  static constexpr size_t kCapacity = size_t{16} << 20;

  // What one read has brought.
  struct Piece {
    Clock::time_point due;
    size_t end;
    bool is_last;
  };

  void SendUpTo(size_t end) {
    const size_t start = sent_ % kCapacity;
    const size_t size = std::min(end - sent_, kCapacity - start);
    const ssize_t count = send(to_, &ring_[start], size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      sent_ += count;
    } else if (errno == EAGAIN) {
      is_blocked_ = true;
    } else {
      // The receiver is gone, so nothing more can be delivered.
      has_read_all_ = true;
      pieces_.clear();
    }
  }

  const int from_;
  const int to_;
  const Clock::duration delay_;
  const std::unique_ptr<char[]> ring_ = std::make_unique_for_overwrite<char[]>(kCapacity);
  std::deque<Piece> pieces_;
  size_t received_ = 0;
  size_t sent_ = 0;
  bool has_read_all_ = false;
  bool is_blocked_ = false;
};

struct Connection {
  Connection(int client, int server, Clock::duration delay)
      : sockets{client, server}, streams{{client, server, delay}, {server, client, delay}} {
    const int on = 1;
    for (const int fd : sockets) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  ~Connection() {
    for (const int fd : sockets) close(fd);
  }

  bool has_ended() const { return streams[0].has_ended() && streams[1].has_ended(); }

  int sockets[2];
  Stream streams[2];
};

sockaddr_in Loopback(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int ListenAndPrintPort() {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address = Loopback(0);
  socklen_t size = sizeof address;
  Require(bind(listener, reinterpret_cast<sockaddr*>(&address), size) == 0, "bind");
  Require(listen(listener, SOMAXCONN) == 0, "listen");
  Require(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size) == 0, "getsockname");
  std::printf("listening on port %d\n", ntohs(address.sin_port));
  std::fflush(stdout);
  return listener;
}

int ConnectTo(uint16_t port) {
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in address = Loopback(port);
  Require(connect(server, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "connect");
  return server;
}

void Poll(std::vector<pollfd>& requests, Clock::time_point deadline) {
  const std::chrono::nanoseconds left = std::max(deadline - Clock::now(), Clock::duration::zero());
  const timespec timeout = {.tv_sec = left.count() / 1'000'000'000,
                            .tv_nsec = left.count() % 1'000'000'000};
  const int ready =
      ppoll(requests.data(), requests.size(), deadline == kNever ? nullptr : &timeout, nullptr);
  Require(ready >= 0 || errno == EINTR, "ppoll");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: delay_proxy SERVER_PORT ROUND_TRIP_MS\n", stderr);
    return EXIT_FAILURE;
  }
  const uint16_t server_port = std::strtoul(argv[1], nullptr, 10);
  const std::chrono::microseconds delay(std::strtol(argv[2], nullptr, 10) * 1000 / 2);
  const int listener = ListenAndPrintPort();

  std::list<Connection> connections;
  std::vector<pollfd> requests;
  while (true) {
    requests.assign({{.fd = listener, .events = POLLIN}});
    Clock::time_point deadline = kNever;
    for (const Connection& connection : connections) {
      for (const Stream& stream : connection.streams) {
        requests.push_back(stream.ReadRequest());
        requests.push_back(stream.WriteRequest());
        deadline = std::min(deadline, stream.next_due());
      }
    }
    Poll(requests, deadline);

    size_t next = 1;
    for (Connection& connection : connections) {
      for (Stream& stream : connection.streams) {
        if (requests[next].revents != 0) stream.Read();
        stream.Write(requests[next + 1].revents != 0);
        next += 2;
      }
    }
    connections.remove_if([](const Connection& connection) { return connection.has_ended(); });
    if (requests[0].revents != 0) {
      const int client = accept(listener, nullptr, nullptr);
      Require(client >= 0, "accept");
      connections.emplace_back(client, ConnectTo(server_port), delay);
    }
  }
}
