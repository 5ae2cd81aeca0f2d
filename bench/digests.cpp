// Two threads hash short messages. OpenSSL 3 looks the algorithm up for each, under read locks.
// Prints the seconds that took.

#include <openssl/evp.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <thread>

int main() {
  const auto hash = [] {
    std::array<unsigned char, EVP_MAX_MD_SIZE> text{};
    for (int i = 0; i < 500'000; ++i)
      EVP_Digest(text.data(), 32, text.data(), nullptr, EVP_sha256(), nullptr);
  };
  const auto start = std::chrono::steady_clock::now();
  std::thread other(hash);
  hash();
  other.join();
  std::printf("%f\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}
