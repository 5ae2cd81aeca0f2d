// Four threads take turns at a "monitor" or a "reentrant" lock, meet at a "latch", or do "none" of
// that, beside a pool that is fed.

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReentrantLock;

public class Turns {
  static final ReentrantLock lock = new ReentrantLock(true);
  static final AtomicLong waited = new AtomicLong();
  static final CountDownLatch[] latches = new CountDownLatch[20];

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

    static void inMonitor(long now) {
    synchronized (Turns.class) {
      hold(now);
    }
  }

  static void underLock(long now) {
    lock.lock();
    hold(now);
    lock.unlock();
  }

  static void alsoInMonitor(long now) {
    synchronized (Turns.class) {
      hold(now);
    }
  }

  static void alsoUnderLock(long now) {
    lock.lock();
    hold(now);
    lock.unlock();
  }

  static void meet(CountDownLatch latch) {
    pause((int) latch.getCount());
    latch.countDown();
    try {
      latch.await();
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static void takeTurns(String kind) {
    for (int i = 0; i < latches.length; i++, pause(2)) {
      long now = System.nanoTime();
      switch (kind.concat(i % 2 == 0 ? "0" : "1")) {
        case "monitor0" -> inMonitor(now);
        case "monitor1" -> alsoInMonitor(now);
        case "reentrant0" -> underLock(now);
        case "reentrant1" -> alsoUnderLock(now);
        case "latch0", "latch1" -> meet(latches[i]);
        default -> {}
      }
    }
  }

public static void main(String[] arguments) throws InterruptedException {
    for (int i = 0; i < latches.length; i++) latches[i] = new CountDownLatch(4);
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
