// Four threads take turns at a "monitor", a "reentrant" lock or "none", beside a pool that is fed.

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

public class Turns {
  static final ReentrantLock lock = new ReentrantLock(true);
  static final AtomicLong waited = new AtomicLong();

  static void pause(int milliseconds) {
    try {
      Thread.sleep(milliseconds);
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static void hold(long askedAt) {
    waited.addAndGet(System.nanoTime() - askedAt);
    pause(20);
  }

  static void takeTurns(String kind) {
    for (int i = 0; i < 20; i++, pause(2)) {
      long now = System.nanoTime();
      if (kind.equals("monitor")) {
        synchronized (Turns.class) {
          hold(now);
        }
      } else if (kind.equals("reentrant")) {
        lock.lock();
        hold(now);
        lock.unlock();
      }
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    ExecutorService pool = Executors.newFixedThreadPool(8);
    Thread[] threads = new Thread[4];
    for (int i = 0; i < threads.length; i++) {
      threads[i] = new Thread(() -> takeTurns(arguments[0]));
      threads[i].start();
    }
    for (int i = 0; i < 30; i++, pause(50)) pool.submit(() -> {});
    for (Thread thread : threads) thread.join();
    pool.shutdown();
    System.out.println("waited " + waited);
  }
}
