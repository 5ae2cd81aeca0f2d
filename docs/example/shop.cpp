// A small shop with a bottleneck. Four workers serve requests, and a timer refreshes the price list
// from a slow source. docs/tutorial.md finds the line to change.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

using Prices = std::map<int, int>;

Prices fetch_prices() {
  std::this_thread::sleep_for(8ms);  // A database, far away.
  Prices prices;
  for (int item = 0; item < 1000; ++item) prices[item] = 100 + item;
  return prices;
}

class PriceList {
 public:
  int find(int item) {
    const std::lock_guard lock(guard);
    return prices[item];
  }

  void refresh() {
    const std::lock_guard lock(guard);
    prices = fetch_prices();
  }

 private:
  std::mutex guard;
  Prices prices;
};

struct Cart {
  std::mutex guard;
  long total = 0;

  void add(int price) {
    const std::lock_guard lock(guard);
    total += price;
  }
};

PriceList price_list;
std::atomic<bool> open_for_business{true};
std::atomic<long> requests{0};

void handle_request(Cart& cart, int item) {
  std::this_thread::sleep_for(50us);  // The network.
  cart.add(price_list.find(item));
  ++requests;
}

void serve(std::vector<Cart>& carts, unsigned customer) {
  pthread_setname_np(pthread_self(), "worker");
  while (open_for_business) {
    customer = customer * 1103515245 + 12345;
    handle_request(carts[(customer >> 16) % carts.size()], static_cast<int>(customer % 1000));
  }
}

int main() {
  std::vector<Cart> carts(64);
  std::vector<std::thread> workers;
  workers.reserve(4);
  for (unsigned i = 0; i < 4; ++i) workers.emplace_back(serve, std::ref(carts), i);
  for (int tick = 0; tick < 100; ++tick) {
    price_list.refresh();
    std::this_thread::sleep_for(2ms);
  }
  open_for_business = false;
  for (std::thread& worker : workers) worker.join();
  std::printf("served %ld requests\n", requests.load());
}
