// Pipelined load for a memcached on a unix socket: each of four connections sends batches of sets
// and gets, and reads the answers. Prints how many answers it read, and the seconds that took.
// Given a number of keys, it sends only sets that get no answer, so that the server does little but
// lock.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

std::atomic<long> answers{0};

[[noreturn]] void fail(const char* what) {
  std::perror(what);
  std::_Exit(1);
}

int connect_to(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int connection = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(connection, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    fail("connect");
  return connection;
}

std::string make_batch(int seed) {
  std::string batch;
  for (int i = 0; i < 50; ++i) {
    const std::string key = "key" + std::to_string((seed * 50 + i) * 7919 % 10'000);
    batch.append("set ")
        .append(key)
        .append(" 0 0 8\r\nabcdefgh\r\nget ")
        .append(key)
        .append("\r\n");
  }
  return batch + "mn\r\n";
}

std::string make_quiet_batch(int seed, int keys) {
  std::string batch;
  for (int i = 0; i < 400; ++i)
    batch.append("ms key")
        .append(std::to_string((seed * 400 + i) * 7919 % keys))
        .append(" 8 q\r\nabcdefgh\r\n");
  return batch + "mn\r\n";
}

void load(std::string_view path, int client, int rounds, int keys) {
  const int connection = connect_to(path);
  std::vector<std::string> batches;
  batches.reserve(64);
  for (int seed = client * 64; batches.size() < 64; ++seed)
    batches.push_back(keys > 0 ? make_quiet_batch(seed, keys) : make_batch(seed));
  std::array<char, 1 << 16> buffer{};
  for (int round = 0; round < rounds; ++round) {
    const std::string& batch = batches[round % batches.size()];
    if (write(connection, batch.data(), batch.size()) != static_cast<ssize_t>(batch.size()))
      fail("write");
    std::string reply;
    while (!reply.ends_with("MN\r\n")) {
      const ssize_t length = read(connection, buffer.data(), buffer.size());
      if (length <= 0) fail("read");
      reply.append(buffer.data(), length);
    }
    long values = 0;
    for (std::size_t at = 0; (at = reply.find("abcdefgh", at)) != std::string::npos; at += 8)
      ++values;
    answers += values;
  }
  close(connection);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::fputs("usage: memcached_client SOCKET ROUNDS [KEYS]\n", stderr);
    return 2;
  }
  const auto start = std::chrono::steady_clock::now();
  std::array<std::thread, 4> clients;
  int number = 0;
  for (std::thread& client : clients)
    client = std::thread(load, argv[1], number++, std::atoi(argv[2]),
                         argc == 4 ? std::atoi(argv[3]) : 0);
  for (std::thread& client : clients) client.join();
  std::printf("%ld %f\n", answers.load(),
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
