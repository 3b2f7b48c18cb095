//! Several transactions on one thread. They wait as futures, so every step has a fixed order.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use lockmgr::{
    CancelToken, Handle, HandleId, LockError, LockFuture, LockManager, LockOptions, Mode, Tag, Wait,
};

pub type Answer = Result<(), LockError>;

#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::SeqCst)
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

pub fn poll(future: &mut LockFuture<'_>, waker: impl Into<Waker>) -> Poll<Answer> {
    Pin::new(future).poll(&mut Context::from_waker(&waker.into()))
}

#[track_caller]
pub fn queued<'a>(request: impl IntoFuture<IntoFuture = LockFuture<'a>>) -> LockFuture<'a> {
    let mut future = request.into_future();
    assert_eq!(poll(&mut future, Waker::noop().clone()), Poll::Pending);
    future
}

struct Waiting {
    future: Pin<Box<dyn Future<Output = (Handle, Answer)>>>,
    token: CancelToken,
    woken: Arc<Flag>,
}

struct Actor {
    id: HandleId,
    handle: Option<Handle>,
    waiting: Option<Waiting>,
    /// It was granted, and the test has not asked yet.
    granted: bool,
}

impl Actor {
    /// Polls only after a wake-up, as an executor would, so that a lost one fails the test.
    fn poll(&mut self) -> Option<Answer> {
        let waiting = self.waiting.as_mut().filter(|waiting| waiting.woken.take())?;
        let waker = Waker::from(Arc::clone(&waiting.woken));
        let poll = waiting.future.as_mut().poll(&mut Context::from_waker(&waker));
        let Poll::Ready((handle, answer)) = poll else { return None };
        (self.handle, self.waiting) = (Some(handle), None);
        Some(answer)
    }
}

/// An actor's number.
pub type Who = usize;

pub struct Scene {
    pub locks: LockManager,
    actors: Vec<Actor>,
}

impl Scene {
    /// A scene with `N` actors, each in a transaction.
    pub fn new<const N: usize>(options: LockOptions) -> (Self, [Who; N]) {
        let mut scene = Self { locks: options.build().unwrap(), actors: Vec::new() };
        let actors = std::array::from_fn(|_| scene.actor());
        (scene, actors)
    }

    pub fn actor(&mut self) -> Who {
        self.add(self.locks.handle())
    }

    pub fn worker(&mut self, leader: Who) -> Who {
        let worker = self.handle(leader).worker();
        self.add(worker)
    }

    fn add(&mut self, mut handle: Handle) -> Who {
        handle.open_owner();
        self.actors.push(Actor {
            id: handle.id(),
            handle: Some(handle),
            waiting: None,
            granted: false,
        });
        self.actors.len() - 1
    }

    pub fn id(&self, who: Who) -> HandleId {
        self.actors[who].id
    }

    #[track_caller]
    pub fn handle(&mut self, who: Who) -> &mut Handle {
        self.actors[who].handle.as_mut().expect("the actor is waiting")
    }

    /// Makes a request, and returns its answer unless it waits.
    pub fn ask(&mut self, who: Who, tag: Tag, mode: Mode, lasting: bool) -> Option<Answer> {
        let actor = &mut self.actors[who];
        let mut handle = actor.handle.take().expect("the actor is waiting");
        let token = CancelToken::new();
        let watched = token.clone();
        let future = Box::pin(async move {
            let request = handle.request(tag, mode).cancel_on(&watched);
            let answer = if lasting { request.lasting() } else { request }.await;
            (handle, answer)
        });
        actor.waiting = Some(Waiting { future, token, woken: Arc::new(Flag(true.into())) });
        actor.poll()
    }

    #[track_caller]
    pub fn gets(&mut self, who: Who, tag: Tag, mode: Mode) {
        assert_eq!(self.ask(who, tag, mode, false), Some(Ok(())));
    }

    #[track_caller]
    pub fn waits(&mut self, who: Who, tag: Tag, mode: Mode) {
        assert_eq!(self.ask(who, tag, mode, false), None);
    }

    #[track_caller]
    pub fn deadlocks(&mut self, who: Who, tag: Tag, mode: Mode) -> Vec<Wait> {
        match self.ask(who, tag, mode, false) {
            Some(Err(LockError::Deadlock { cycle, .. })) => cycle,
            other => panic!("expected a deadlock, got {other:?}"),
        }
    }

    /// Cancels a waiting request, and returns those whom that lets in.
    #[track_caller]
    pub fn cancel(&mut self, who: Who) -> Vec<Who> {
        self.actors[who].waiting.as_ref().expect("the actor is not waiting").token.cancel();
        assert_eq!(self.actors[who].poll(), Some(Err(LockError::Cancelled)));
        self.granted()
    }

    /// Ends a transaction, and returns those whom that lets in.
    #[track_caller]
    pub fn end(&mut self, who: Who) -> Vec<Who> {
        assert_eq!(self.granted(), [], "granted before the transaction ended");
        self.handle(who).commit_owner().unwrap();
        self.granted()
    }

    /// Ends the transactions in turn, and checks that each lets in the next and nobody else.
    #[track_caller]
    pub fn finish_in_order(&mut self, order: &[Who]) {
        for (step, &who) in order.iter().enumerate() {
            assert_eq!(self.end(who), Vec::from_iter(order.get(step + 1).copied()), "after {who}");
        }
        assert_eq!(self.locks.snapshot().to_string(), "");
    }

    /// Those who were granted since the last call.
    #[track_caller]
    pub fn granted(&mut self) -> Vec<Who> {
        assert_eq!(self.victims(), []);
        (0..self.actors.len())
            .filter(|&who| std::mem::take(&mut self.actors[who].granted))
            .collect()
    }

    /// The waiters who were refused since the last call, with their cycles.
    pub fn victims(&mut self) -> Vec<(Who, Vec<Wait>)> {
        let mut victims = Vec::new();
        for (who, actor) in self.actors.iter_mut().enumerate() {
            match actor.poll() {
                Some(Ok(())) => actor.granted = true,
                Some(Err(LockError::Deadlock { cycle, .. })) => victims.push((who, cycle)),
                Some(Err(error)) => panic!("{error}"),
                None => {}
            }
        }
        victims
    }

    /// Aborts a transaction and begins the next.
    pub fn retry(&mut self, who: Who) {
        self.handle(who).abort_owner().unwrap();
        self.handle(who).open_owner();
    }
}
