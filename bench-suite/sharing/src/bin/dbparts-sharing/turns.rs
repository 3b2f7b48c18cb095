//! Threads that take turns, an operation each. None ever waits for another inside an operation, or
//! has to try a write again, so the counts are the same on any number of cores.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::Result;
use atomic_tracer::{Line, blame, trace};

use crate::tally::Tally;

/// Turns that are not counted, in which threads register and pages log their images.
const WARM_UP_TURNS: usize = 128;
/// Four publications of the patch's count.
const COUNTED_TURNS: usize = 256;
const BLAMED_TURNS: usize = 4;

/// Does one operation.
pub type Worker<'a> = Box<dyn FnMut() -> Result<()> + Send + 'a>;

/// Goes from thread to thread, and entitles its holder to one operation.
struct Baton {
    tally: Tally<Line>,
    stacks: BTreeSet<String>,
}

/// Gives each of `workers` a thread. Also returns the stacks that write the line of the `blamed`
/// rank, if any.
pub fn run(
    workers: &mut [Worker<'_>],
    blamed: Option<usize>,
) -> Result<(Tally<Line>, BTreeSet<String>)> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = workers.iter().map(|_| channel()).unzip();
    senders[0].send(Baton { tally: Tally::new(), stacks: BTreeSet::new() })?;
    senders.rotate_left(1);
    thread::scope(|scope| {
        let ring = workers.iter_mut().zip(receivers).zip(senders).enumerate();
        let threads: Vec<_> = ring
            .map(|(index, ((worker, from), to))| {
                scope.spawn(move || take_turns(index, worker, blamed, from, &to))
            })
            .collect();
        let ended = threads.into_iter().map(|thread| thread.join().expect("no worker panics"));
        let mut receivers = ended.collect::<Result<Vec<_>>>()?;
        let Baton { tally, stacks } = receivers.swap_remove(0).recv()?;
        Ok((tally, stacks))
    })
}

/// Returns `from`, as the last thread's last turn leaves the baton with the first.
fn take_turns(
    index: usize,
    worker: &mut Worker<'_>,
    blamed: Option<usize>,
    from: Receiver<Baton>,
    to: &Sender<Baton>,
) -> Result<Receiver<Baton>> {
    for turn in 0..WARM_UP_TURNS + COUNTED_TURNS + blamed.map_or(0, |_| BLAMED_TURNS) {
        // A thread that fails takes the baton with it, and that ends all the others.
        let Ok(mut baton) = from.recv() else { break };
        if turn < WARM_UP_TURNS {
            worker()?;
        } else if turn < WARM_UP_TURNS + COUNTED_TURNS {
            let (outcome, writes) = trace(&mut *worker);
            outcome?;
            baton.tally.add(index, &writes);
        } else if let Some((line, _)) = blamed.and_then(|rank| baton.tally.ranked(rank)) {
            let (outcome, stacks) = blame(line, &mut *worker);
            outcome?;
            baton.stacks.extend(stacks.iter().map(ToString::to_string));
        }
        _ = to.send(baton);
    }
    Ok(from)
}
