//! Adding values to a tree and removing them: make room, find them, and stage it all.

use std::borrow::Cow;

use smallvec::SmallVec;
use wal::{Change, Held};

use super::reshape::split;
use super::search::{Stored, candidates, confirm};
use super::stub::Tree;
use crate::bucket::Chain;
use crate::error::Result;
use crate::file::Latched;
use crate::format::{
    Entry, Key, KeyHash, Payload, Pointer, Room, Tag, ValueHash, encode_copies, ops,
};
use crate::space::Step;
use crate::values::{Appender, Garbage, Record, Value};

/// A longer value goes to a value page.
pub(crate) const MEMBER_BYTES_MAX: usize = 256;

/// What one commit does to the leaves of one tree. Those stay latched.
pub(crate) struct Members<'v> {
    /// By hash. No two are equal.
    members: SmallVec<[Member<'v>; 1]>,
}

struct Member<'v> {
    hash: ValueHash,
    value: Value<'v>,
    /// The value, if the leaf holds it.
    inline: Option<Cow<'v, [u8]>>,
    /// The copies that it gains.
    delta: i64,
    leaf: Latched,
    stored: Option<Stored>,
}

impl Member<'_> {
    fn copies(&self) -> u64 {
        self.stored.map_or(0, |stored| stored.copies).saturating_add_signed(self.delta)
    }

    /// The most room that it needs.
    fn size(&self) -> usize {
        let value = self.inline.as_deref().unwrap_or(&[0; Pointer::ENTRY_BYTES_MAX]);
        Entry::of_value(value, &u64::MAX.to_le_bytes()).size()
    }
}

impl<'v> Members<'v> {
    /// Plans to add so many copies of each value, or to remove them, which the tree must have.
    pub fn plan(
        chain: &mut Chain,
        tree: &mut Tree,
        changes: impl Iterator<Item = (Value<'v>, i64)>,
        garbage: &mut Garbage,
    ) -> Result<Self> {
        let mut members = Self::distinct(chain, changes)?;
        members.make_room(chain, tree)?;
        for member in &mut members.members {
            let found = candidates(chain.page(member.leaf), member.hash, member.inline.as_deref());
            let found = found.map_err(chain.file.blame(member.leaf.page))?;
            member.stored = confirm(chain, &found, member.value)?;
            if let (0, Some(pointer)) = (member.copies(), member.stored.and_then(|it| it.pointer)) {
                garbage.add(chain, pointer)?;
            }
        }
        Ok(members)
    }

    fn distinct(
        chain: &mut Chain,
        changes: impl Iterator<Item = (Value<'v>, i64)>,
    ) -> Result<Self> {
        let hashed =
            |(value, delta): (Value<'v>, _)| (value.hash(&chain.file.settings), value, delta);
        let mut changes: SmallVec<[_; 1]> = changes.map(hashed).collect();
        changes.sort_unstable_by_key(|&(hash, ..)| hash);
        let mut members = SmallVec::<[Member; 1]>::new();
        'changes: for (hash, value, delta) in changes {
            for other in members.iter_mut().rev().take_while(|other| other.hash == hash) {
                if other.value.equals(chain, value)? {
                    // Only a value that is added is sure to be ready for storing.
                    other.value = if delta > 0 { value } else { other.value };
                    other.delta += delta;
                    continue 'changes;
                }
            }
            let inline =
                (value.len() <= MEMBER_BYTES_MAX).then(|| value.bytes(chain)).transpose()?;
            members.push(Member {
                hash,
                value,
                inline,
                delta,
                leaf: chain.primary(),
                stored: None,
            });
        }
        members.retain(|member| member.delta != 0);
        Ok(Self { members })
    }

    /// Gives each member its leaf, and splits those that lack the room.
    fn make_room(&mut self, chain: &mut Chain, tree: &mut Tree) -> Result<()> {
        let mut rest = &mut self.members[..];
        while let Some(first) = rest.first() {
            let path = tree.path_to(chain, first.hash)?;
            let leaf = tree.latch_leaf(chain, path.leaf)?;
            let count = rest.partition_point(|it| path.end.is_none_or(|end| it.hash < end));
            let coming = || rest[..count].iter().filter(|member| member.delta > 0);
            let mut room = chain.page(leaf).room();
            if coming().all(|member| room.take(member.size())) {
                let done = rest.split_off_mut(..count).expect("the count is of this slice");
                done.iter_mut().for_each(|member| member.leaf = leaf);
            } else {
                split(tree, chain, &path, coming().map(|member| member.hash))?;
                // A long change would otherwise keep each leaf that it has split.
                chain.release(leaf);
            }
        }
        Ok(())
    }

    pub fn leaves(&self) -> impl Iterator<Item = Held> {
        self.members.iter().map(|member| member.leaf.held)
    }

    /// Lets go of the leaves, in a change that has committed them and goes on.
    pub fn release(self, change: &mut Change<'_>) {
        let leaves = self.members.chunk_by(|a, b| a.leaf.page == b.leaf.page);
        leaves.for_each(|members| change.release(members[0].leaf.held));
    }

    /// Whether each value that comes as a record goes on in that very record.
    pub fn keeps_records(&self) -> bool {
        self.members.iter().all(|member| member.inline.is_none() && member.stored.is_none())
    }

    /// A hash in each leaf that the removals leave sparse. One that has no sparse neighbour is named
    /// again only when it has halved.
    pub fn in_sparse_leaves(&self, chain: &Chain) -> impl Iterator<Item = ValueHash> {
        self.members.chunk_by(|a, b| a.leaf.page == b.leaf.page).filter_map(|members| {
            let before = chain.page(members[0].leaf).room().taken();
            let gone = members.iter().filter(|member| member.copies() == 0).count();
            let entries = before.entries.saturating_sub(gone);
            let after = before.share(entries, before.entries.max(1));
            let is_sparse = Room::OF_EMPTY_PAGE.share(1, 3).take_all(after);
            let has_halved = entries.leading_zeros() != before.entries.leading_zeros();
            (is_sparse && has_halved).then_some(members[0].hash)
        })
    }

    /// Stages all but the stub's count.
    pub fn stage<'a>(
        &self,
        change: &mut Change<'a>,
        appender: &mut Appender<'a>,
        key: (KeyHash, &[u8]),
    ) -> Result<()> {
        // An insert may pack its leaf, which gives the others new slots.
        for member in &self.members {
            member.stored.inspect(|stored| ops::remove(change, member.leaf.held, stored.slot));
        }
        for member in self.members.iter().filter(|member| member.copies() > 0) {
            let pointer = match (member.stored.and_then(|it| it.pointer), &member.inline) {
                (None, None) => Some(appender.store(change, key, member.value)?),
                (stored, _) => stored,
            };
            let pointer = pointer.map(|it| Pointer { hash: member.hash.0, ..it }.encode());
            let inline = Key::Inline(member.inline.as_deref().unwrap_or_default());
            let copies = encode_copies(member.copies());
            let key = pointer.as_deref().map_or(inline, Key::Outside);
            let entry = Entry { key, payload: Payload::Value(&copies) };
            ops::insert(change, member.leaf.held, Tag::of_member(member.hash), entry);
        }
        Ok(())
    }
}

impl Tree {
    /// Adds `value` in a step of its own, in which `take_out` removes it from where it was.
    pub fn move_in(
        &mut self,
        chain: &mut Chain,
        key: &[u8],
        value: Value<'_>,
        take_out: impl FnOnce(&mut Step),
    ) -> Result<()> {
        let (file, usage, mut garbage) = (chain.file, chain.usage, Garbage::default());
        let members = Members::plan(chain, self, [(value, 1)].into_iter(), &mut garbage)?;
        if let (Value::Stored(&Record { origin: Some(old), .. }), false) =
            (value, members.keeps_records())
        {
            garbage.add(chain, old)?;
        }
        let (mut appender, mut step) = (chain.appender(), chain.step());
        take_out(&mut step);
        self.set_count(file, step.change, self.count().wrapping_add(1));
        garbage.stage(file, usage, step.change)?;
        members.stage(step.change, &mut appender, (file.settings.hash(key), key))?;
        step.commit()?;
        appender.release(chain.change);
        members.release(chain.change);
        Ok(())
    }
}
