//! Loads a partition's build rows, a chunk at a time if they do not fit, and scans its probe rows
//! for each chunk.
//!
//! A join that returns no pairs has nothing more to learn once every row that it tracks has
//! matched. Stopping there keeps a hot key on both sides from taking quadratic time.

use std::ops::Range;

use super::Step;
use super::matcher::{Matcher, Target};
use super::picks::Sweep;
use super::resident::{HeldRows, Loading, Marks, Resident};
use crate::Result;
use crate::format::Kernel;
use crate::index::LinkMode;
use crate::plan::Context;
use crate::role::{PerRole, RowCounts, Rule};
use crate::spill::{MatchFlags, Partition};

/// The cost that a chunk may have.
pub fn room<F: Kernel>(context: &Context<F>) -> u64 {
    context.room(context.limits.threads)
}

/// One round for each chunk of the build rows.
pub struct Rounds<F: Kernel> {
    /// The build rows that are still to be loaded, and all probe rows.
    sides: PerRole<Partition>,
    state: Option<State<F>>,
    matcher: Matcher<F>,
    /// Which probe rows matched in the rounds so far.
    flags: Option<MatchFlags>,
    round: u64,
}

enum State<F: Kernel> {
    Load(HeldRows<F>),
    Link(Loading<F>),
    Scan(Scan<F>),
    Sweep(Resident<F>, Marks, Sweep, Range<usize>),
}

struct Scan<F: Kernel> {
    resident: Resident<F>,
    marks: Option<Marks>,
    unread: Partition,
    /// For the next round, if there is one and it needs them.
    flags: Option<MatchFlags>,
    /// Whether those are set for every row so far.
    have_all_matched: bool,
}

impl<F: Kernel> Rounds<F> {
    pub fn new(context: &Context<F>, sides: PerRole<Partition>) -> Self {
        let state = Some(State::Load(HeldRows::new(context)));
        Self { sides, state, matcher: Matcher::default(), flags: None, round: 0 }
    }

    pub fn step(
        &mut self,
        context: &Context<F>,
        counts: PerRole<RowCounts>,
    ) -> Result<Step<F::Output>> {
        let step = match &mut self.state {
            None => return Ok(Step::Done),
            Some(State::Load(held)) => load(context, held, &mut self.sides.build)?,
            Some(State::Link(loading)) => working_if(loading.step(LinkMode::Alone)?),
            Some(State::Scan(scan)) => {
                let is_last = self.sides.build.is_read();
                let tracking = context.tracking.probe;
                let rule = (tracking.is_tracked() && is_last).then(|| tracking.rule(counts.build));
                scan.step(context, rule, &mut self.matcher, self.flags.as_mut())?
            }
            Some(State::Sweep(resident, marks, sweep, pieces)) => {
                let rule = context.tracking.build.rule(counts.probe);
                sweep.step(context, (resident, marks), rule, || Ok(pieces.next()))?
            }
        };
        if !matches!(step, Step::Done) {
            return Ok(step);
        }
        if let Some(ended) = self.state.take() {
            self.state = self.after(context, ended)?;
        }
        Ok(Step::Working)
    }

    fn after(&mut self, context: &Context<F>, ended: State<F>) -> Result<Option<State<F>>> {
        let is_last = self.sides.build.is_read();
        match ended {
            State::Load(held) => return Ok(Some(State::Link(held.load(context)?))),
            State::Link(loading) => {
                let resident = loading.resident(loading.index().expect("its last task has run"));
                let marks = Marks::new(context, &resident.built);
                let needs_flags = context.tracking.probe.is_tracked() && !is_last;
                let flags =
                    needs_flags.then(|| MatchFlags::new(&context.spill_dir, &context.meter));
                let unread = self.sides.probe.clone();
                let scan = Scan { resident, marks, unread, flags, have_all_matched: needs_flags };
                return Ok(Some(State::Scan(scan)));
            }
            State::Scan(Scan { resident, marks, flags, have_all_matched, .. }) => {
                self.flags = flags;
                if have_all_matched && !context.returns_pairs {
                    // One more round, without build rows, returns the probe rows.
                    self.sides.build.skip_rest();
                }
                if let Some(marks) = marks {
                    let pieces = 0..resident.built.pieces.len();
                    return Ok(Some(State::Sweep(resident, marks, Sweep::default(), pieces)));
                }
            }
            State::Sweep(..) => {}
        }
        self.round += 1;
        if self.round == 2 && self.sides.probe.rows > 0 {
            context.meter.chunked_partitions.add(1);
        }
        Ok((!is_last).then(|| State::Load(HeldRows::new(context))))
    }
}

fn working_if<T>(worked: bool) -> Step<T> {
    if worked { Step::Working } else { Step::Done }
}

/// Loads one more piece, unless the chunk is full. It overshoots by that piece at most.
fn load<F: Kernel>(
    context: &Context<F>,
    held: &mut HeldRows<F>,
    unread: &mut Partition,
) -> Result<Step<F::Output>> {
    if held.cost >= room(context) {
        return Ok(Step::Done);
    }
    let Some(piece) = unread.next_piece(&context.format)? else { return Ok(Step::Done) };
    piece.live_words(|words| _ = held.word_stats.add(words));
    held.add(context, context.format.keep(piece, false, context.needs_refs())?);
    Ok(Step::Working)
}

impl<F: Kernel> Scan<F> {
    fn step(
        &mut self,
        context: &Context<F>,
        rule: Option<Rule>,
        matcher: &mut Matcher<F>,
        earlier: Option<&mut MatchFlags>,
    ) -> Result<Step<F::Output>> {
        let target = Target { context, resident: &self.resident, marks: self.marks.as_ref(), rule };
        if !matcher.is_busy() {
            if !context.returns_pairs && self.marks.as_ref().is_some_and(Marks::are_all_set) {
                return Ok(Step::Done);
            }
            let Some(piece) = self.unread.next_piece(&context.format)? else {
                return Ok(Step::Done);
            };
            let earlier = earlier.map(|flags| flags.read(piece.len())).transpose()?;
            matcher.start(&target, piece, earlier);
        }
        match matcher.step(&target)? {
            Step::Done => {
                self.have_all_matched &= !matcher.matched.contains(&false);
                self.flags.as_mut().map(|flags| flags.write(&matcher.matched)).transpose()?;
                Ok(Step::Working)
            }
            step => Ok(step),
        }
    }
}
