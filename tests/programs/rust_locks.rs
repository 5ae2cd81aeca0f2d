// The scenarios of long_hold.hpp, in Rust.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{mpsc, Barrier, Condvar, Mutex, Once, RwLock};
use std::thread;
use std::time::{Duration, Instant};

static IS_HELD: AtomicBool = AtomicBool::new(false);
static COUNTER: Mutex<u64> = Mutex::new(0);
static TABLE: RwLock<u64> = RwLock::new(0);
static SETUP: Once = Once::new();
static PARKED: parking_lot::Mutex<u64> = parking_lot::const_mutex(0);

fn keep_others_waiting() {
    IS_HELD.store(true, SeqCst);
    if !is_kept() {
        thread::sleep(Duration::from_millis(400));
    }
    while is_kept() {
        thread::sleep(Duration::from_millis(2));
    }
}

fn is_kept() -> bool {
    std::path::Path::new("state0").exists()
}

/// The result keeps the last call from being a jump.
fn long_hold(holder: fn() -> u32, waiter: fn() -> u32) {
    let other = thread::spawn(move || {
        while !IS_HELD.load(SeqCst) {
            thread::sleep(Duration::from_micros(100));
        }
        let start = Instant::now();
        waiter();
        println!("waited {}", start.elapsed().as_nanos());
    });
    holder();
    other.join().unwrap();
}

macro_rules! long_hold {
    ($holder:ident, $waiter:ident, $take:expr, $take_as_waiter:expr) => {{
        #[inline(never)]
        fn $holder() -> u32 {
            let guard = $take;
            keep_others_waiting();
            drop(guard);
            std::process::id() + 1
        }
        #[inline(never)]
        fn $waiter() -> u32 {
            drop($take_as_waiter);
            std::process::id() + 2
        }
        long_hold($holder, $waiter)
    }};
}

#[inline(never)]
fn once_holder() -> u32 {
    SETUP.call_once(keep_others_waiting);
    std::process::id() + 1
}

#[inline(never)]
fn once_waiter() -> u32 {
    SETUP.call_once(|| ());
    std::process::id() + 2
}

#[inline(never)]
fn render() -> u64 {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(2) {}
    u64::from(std::process::id())
}

/// The unlock's wake is a jump, so this function is not on its stack.
#[inline(never)]
fn update(counter: &Mutex<u64>) {
    let mut guard = counter.lock().unwrap_or_else(|error| error.into_inner());
    *guard ^= render();
}

fn computing() {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while is_kept() {
                    update(&COUNTER);
                    thread::sleep(Duration::from_micros(100));
                }
            });
        }
    });
}

fn idle() {
    let (sender, receiver) = mpsc::channel();
    let changed = Condvar::new();
    let barrier = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(move || receiver.recv().unwrap());
        scope.spawn(|| drop(changed.wait_while(COUNTER.lock().unwrap(), |count| *count == 0)));
        scope.spawn(|| barrier.wait());
        let parked = scope.spawn(thread::park);
        thread::sleep(Duration::from_millis(400));
        sender.send(1).unwrap();
        *COUNTER.lock().unwrap() = 1;
        changed.notify_all();
        barrier.wait();
        parked.thread().unpark();
        scope.spawn(|| thread::sleep(Duration::from_millis(200)));
    });
}

fn rayon_at_rest() {
    for _ in 0..8 {
        rayon::join(render, render);
        thread::sleep(Duration::from_millis(50));
    }
}

fn async_mutex() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let mutex = std::sync::Arc::new(tokio::sync::Mutex::new(()));
    let hold = |_| {
        let mutex = mutex.clone();
        runtime.spawn(async move {
            let _guard = mutex.lock().await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        })
    };
    for task in (0..8).map(hold).collect::<Vec<_>>() {
        runtime.block_on(task).unwrap();
    }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "mutex" => long_hold!(mutex_holder, mutex_waiter, COUNTER.lock(), COUNTER.lock()),
        "reader" => long_hold!(reader_holder, reader_waiter, TABLE.write(), TABLE.read()),
        "writer" => long_hold!(writer_holder, writer_waiter, TABLE.read(), TABLE.write()),
        "parking" => long_hold!(parking_holder, parking_waiter, PARKED.lock(), PARKED.lock()),
        "once" => long_hold(once_holder, once_waiter),
        "computing" => computing(),
        "idle" => idle(),
        "rayon" => rayon_at_rest(),
        "tokio" => async_mutex(),
        other => panic!("no scenario is called {other}"),
    }
}
