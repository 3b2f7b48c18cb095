//! Taking up a long change from the log, in recovery.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pagecache::{BODY_BYTES, Lsn, PageId};

use super::files::LongFiles;
use crate::store::error::Result;
use crate::store::files::FileState;
use crate::store::format::{Basis, Item, Long, Record, image};
use crate::store::snapshot::Pin;
use crate::store::storage::Storage;

/// What becomes of the before-images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Images {
    /// The change is about to be rolled back. This needs no space, as keeping them would.
    PutBack,
    /// The change may go on, and readers need its base.
    Keep,
}

struct Member {
    file: Arc<FileState>,
    base: Arc<Pin>,
    /// By page, whether its before-image has been met.
    is_met: Vec<bool>,
}

/// Makes the long change whose records lie in `span` the running one. Its steps have been replayed.
pub fn resume(storage: &Storage, long: &LongFiles, span: Range<Lsn>, images: Images) -> Result<()> {
    let (mut reader, mut members) = (storage.log.read_from(span.start)?, BTreeMap::new());
    while let Some(record) = reader.next()?.filter(|record| record.end() <= span.end) {
        let (start, end) = (record.start(), record.end());
        match Record::decode(record.bytes()).map_err(|why| why.at(end))? {
            Record::Long(Long::Join(bytes)) => {
                let (file, base) = long.replay_join(bytes, (start, end), || Ok(end))?;
                let is_met = vec![false; base.shape.pages as usize];
                members.insert(file.id, Member { file, base, is_met });
            }
            Record::Change(mut items) => {
                while let Some(item) = items.next().map_err(|why| why.at(end))? {
                    let (page, runs) = match item {
                        Item::Page(page, Basis::Image(runs)) => (page, runs),
                        Item::Page(page, Basis::Blank) => (page, &[][..]),
                        _ => continue,
                    };
                    let Some(Member { file, base, .. }) = meet(&mut members, page) else {
                        continue;
                    };
                    let (mut body, shape) = ([0; BODY_BYTES], &base.shape);
                    image::unpack(runs, &mut body).map_err(|why| why.at(end))?;
                    match images {
                        Images::PutBack => long.put_back(file, shape, page.page(), &body)?,
                        Images::Keep => {
                            file.keep_image(storage, page.page(), shape.position, &body)
                        }
                    }
                }
            }
            Record::Long(_) | Record::FileOp(_) | Record::Checkpoint => {}
        }
    }
    Ok(())
}

/// The member that had `page` when it joined, the first time that it is asked for.
fn meet(members: &mut BTreeMap<pagecache::FileId, Member>, page: PageId) -> Option<&Member> {
    let member = members.get_mut(&page.file())?;
    let was_met = std::mem::replace(member.is_met.get_mut(page.page().get() as usize)?, true);
    (!was_met).then_some(member)
}
