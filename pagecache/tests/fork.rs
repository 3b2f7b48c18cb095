//! Forks that come while a thread holds a lock of another library. Only Linux lets the child of a
//! process with threads do more than `exec`.
#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use pagecache::{Process, Worker};

/// The standard library frees the name of an ending thread under a lock that each new thread takes.
const NAME: &str = "a worker whose name has a length that no other allocation has";

static IS_ENDING: AtomicBool = AtomicBool::new(false);
static IS_FREEING_NAME: AtomicBool = AtomicBool::new(false);

struct SlowToFreeName;

#[global_allocator]
static ALLOCATOR: SlowToFreeName = SlowToFreeName;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for SlowToFreeName {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() == NAME.len() && IS_ENDING.swap(false, SeqCst) {
            IS_FREEING_NAME.store(true, SeqCst);
            thread::sleep(Duration::from_millis(200));
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// While this is set, the program's own fork handler waits.
static HOLDS_UP_FORKS: AtomicBool = AtomicBool::new(false);
static IS_IN_HANDLER: AtomicBool = AtomicBool::new(false);

/// Held by every test, since each disturbs the whole process.
fn alone() -> MutexGuard<'static, ()> {
    extern "C" fn before_fork() {
        IS_IN_HANDLER.store(true, SeqCst);
        wait_until(|| !HOLDS_UP_FORKS.load(SeqCst));
        IS_IN_HANDLER.store(false, SeqCst);
    }

    // It is registered before the crate's handler, and so runs after it.
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only uses atomics, the clock and sleep.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), None, None) });
    static ALONE: Mutex<()> = Mutex::new(());
    ALONE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives up in the end, so that a deadlock fails its test.
fn wait_until(is_true: impl Fn() -> bool) {
    let since = Instant::now();
    while !is_true() && since.elapsed() < Duration::from_secs(20) {
        thread::sleep(Duration::from_millis(1));
    }
}

fn fork() -> libc::pid_t {
    // SAFETY: the child runs only the code under test, which must cope, and then exits.
    unsafe { libc::fork() }
}

/// In the child, runs `work` and exits. In the parent, says whether that got through.
fn succeeds_in(child: libc::pid_t, work: impl FnOnce()) -> bool {
    if child == 0 {
        // SAFETY: it only sets a timer, which ends a child that hangs.
        unsafe { libc::alarm(20) };
        let has_failed = catch_unwind(AssertUnwindSafe(work)).is_err();
        // SAFETY: it skips the test harness, whose threads the child lacks.
        unsafe { libc::_exit(has_failed.into()) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid to write.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    status == 0
}

fn run_a_thread() {
    Process::spawn("idle", || ()).unwrap().join().unwrap();
}

#[test]
fn a_child_that_is_forked_while_a_worker_ends_can_start_threads() {
    let _alone = alone();
    let worker = Worker::new(NAME);
    worker.start(|| {
        IS_ENDING.store(true, SeqCst);
        None
    });
    assert!(worker.wake());
    // Another version of the standard library may keep no copy of the name.
    wait_until(|| IS_FREEING_NAME.load(SeqCst));
    assert!(succeeds_in(fork(), || thread::spawn(|| ()).join().unwrap()));
}

#[test]
fn a_fork_waits_for_work_that_is_done_once() {
    let _alone = alone();
    let (once, has_begun) = (Once::new(), AtomicBool::new(false));
    let work = || {
        has_begun.store(true, SeqCst);
        thread::sleep(Duration::from_millis(100));
    };
    thread::scope(|scope| {
        scope.spawn(|| Process::once(&once, work));
        wait_until(|| has_begun.load(SeqCst));
        assert!(succeeds_in(fork(), || assert!(once.is_completed())));
    });
}

#[test]
fn a_thread_that_holds_up_forks_can_itself_fork() {
    let _alone = alone();
    let mut child = -1;
    Process::once(&Once::new(), || child = fork());
    assert!(succeeds_in(child, run_a_thread));
}

#[test]
fn a_fork_handler_of_the_program_may_wait_for_a_thread_that_starts_another() {
    let _alone = alone();
    run_a_thread();
    HOLDS_UP_FORKS.store(true, SeqCst);
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until(|| IS_IN_HANDLER.load(SeqCst));
            run_a_thread();
            let is_in_time = IS_IN_HANDLER.load(SeqCst);
            HOLDS_UP_FORKS.store(false, SeqCst);
            assert!(is_in_time, "the thread and the fork waited for each other");
        });
        let mut command = Command::new("true");
        // SAFETY: the closure does nothing. Having one makes the command use `fork`.
        unsafe { command.pre_exec(|| Ok(())) };
        assert!(command.status().unwrap().success());
    });
}

#[test]
fn a_fork_that_comes_later_lets_a_waiting_thread_start_first() {
    let _alone = alone();
    run_a_thread();
    let once = Once::new();
    HOLDS_UP_FORKS.store(true, SeqCst);
    thread::scope(|scope| {
        let first = scope.spawn(|| succeeds_in(fork(), || ()));
        wait_until(|| IS_IN_HANDLER.load(SeqCst));
        let pause = || thread::sleep(Duration::from_millis(100));
        scope.spawn(|| Process::once(&once, || ()));
        pause();
        let second = scope.spawn(|| succeeds_in(fork(), || assert!(once.is_completed())));
        pause();
        HOLDS_UP_FORKS.store(false, SeqCst);
        assert!(first.join().unwrap() && second.join().unwrap());
    });
}
