// Threads that wait for a value to be set. It takes a newer Rust than Debian 12 has.

use std::{sync::OnceLock, thread, time::Duration};

static SETTING: OnceLock<u32> = OnceLock::new();

fn main() {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| SETTING.wait());
        }
        thread::sleep(Duration::from_millis(400));
        SETTING.set(1).unwrap();
    });
}
