//! Tags and conflict tables, ready-made and the user's own.

use std::hash::{Hash, Hasher};

use lockmgr::{
    FileId, Intent, LockError, LockMode, LockOptions, Mode, ModeError, PageId, PageNo, Tag, Target,
};

use crate::support::*;

on_every_arm!(
    the_eight_modes_conflict_as_in_postgresql,
    the_intent_modes_conflict_as_in_the_textbook,
    tags_whose_hashes_all_collide_are_told_apart,
    sixteen_modes_work_and_an_unlisted_one_is_refused,
);

/// Each row has an `X` for each mode that the row's mode keeps out.
fn check_table<M: LockMode>(options: LockOptions, rows: &[&str]) {
    let locks = options.modes::<M>().build().unwrap();
    let (mut holder, mut rival) = (locks.handle(), locks.handle());
    for tag in [A, row(1)] {
        let mut is_refused = |held, wanted| {
            let mut txn = holder.begin();
            txn.lock(tag, held).unwrap();
            rival.begin().try_lock(tag, wanted) == Err(LockError::WouldBlock)
        };
        let mut row_of = |held| -> String {
            M::ALL.iter().map(|&wanted| if is_refused(held, wanted) { 'X' } else { '.' }).collect()
        };
        assert_eq!(M::ALL.iter().map(|&held| row_of(held)).collect::<Vec<_>>(), rows);
    }
}

fn the_eight_modes_conflict_as_in_postgresql(options: LockOptions) {
    let rows = [
        ".......X", "......XX", "....XXXX", "...XXXXX", "..XX.XXX", "..XXXXXX", ".XXXXXXX",
        "XXXXXXXX",
    ];
    check_table::<Mode>(options, &rows);
}

fn the_intent_modes_conflict_as_in_the_textbook(options: LockOptions) {
    check_table::<Intent>(options, &["....X", "..XXX", ".X.XX", ".XXXX", "XXXXX"]);
}

fn tags_whose_hashes_all_collide_are_told_apart(options: LockOptions) {
    #[derive(Clone, Debug, PartialEq, Eq)]
    struct Name(String);

    impl Hash for Name {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    let locks = options.tags(|name: &Name| name.0.ends_with('0')).build().unwrap();
    let name = |number: u32| Name(number.to_string());
    let (mut holder, mut rival) = (locks.handle(), locks.handle());
    (0..100).for_each(|number| holder.lock(name(number), AS).unwrap());
    (0..100).step_by(3).for_each(|number| holder.unlock(&name(number), AS).unwrap());
    for number in 0..100 {
        assert_eq!(rival.try_lock(name(number), AE).is_ok(), number % 3 == 0);
    }
    drop((holder, rival));
    assert_eq!(locks.snapshot().to_string(), "");
}

/// `COUNT` modes that each conflict only with themselves, unless `FLAW` spoils that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Custom<const COUNT: usize, const FLAW: u8 = SOUND>(usize);

const SOUND: u8 = 0;
const REPEATED: u8 = 1;
const ASYMMETRIC: u8 = 2;
const ALL_WEAK: u8 = 3;

impl<const COUNT: usize, const FLAW: u8> LockMode for Custom<COUNT, FLAW> {
    const ALL: &[Self] = &{
        let mut all = [Self(0); COUNT];
        let mut number = 0;
        while number < COUNT && FLAW != REPEATED {
            all[number] = Self(number);
            number += 1;
        }
        all
    };

    fn conflicts_with(self, other: Self) -> bool {
        self == other || (FLAW == ASYMMETRIC && self.0 < other.0)
    }

    fn is_weak(self) -> bool {
        FLAW == ALL_WEAK
    }
}

fn sixteen_modes_work_and_an_unlisted_one_is_refused(options: LockOptions) {
    let rows: Vec<_> = (0..16).map(|at| format!("{:.<16}", ".".repeat(at) + "X")).collect();
    check_table::<Custom<16>>(
        options.clone(),
        &rows.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let mut handle = options.modes::<Custom<16>>().build().unwrap().handle();
    assert_eq!(handle.lock(A, Custom(16)), Err(LockError::UnknownMode(Custom(16))));
}

#[test]
fn a_bad_conflict_table_is_refused_with_its_flaw() {
    fn flaw<M: LockMode>() -> ModeError<M> {
        LockOptions::new().modes::<M>().build().unwrap_err()
    }
    assert_eq!(flaw::<Custom<0>>(), ModeError::Count(0));
    assert_eq!(flaw::<Custom<17>>(), ModeError::Count(17));
    assert_eq!(flaw::<Custom<2, REPEATED>>(), ModeError::Repeated(Custom(0)));
    assert_eq!(flaw::<Custom<2, ASYMMETRIC>>(), ModeError::Asymmetric(Custom(0), Custom(1)));
    assert_eq!(flaw::<Custom<2, ALL_WEAK>>(), ModeError::WeakConflict(Custom(0), Custom(0)));
}

#[test]
fn ready_made_tags_keep_their_kind_and_every_bit() {
    for number in [0, 1, u32::MAX] {
        let (file, wide) = (FileId::new(number), u64::from(number) * 0x1_0000_0001);
        let page = PageId::new(file, PageNo::new(!number));
        let cases = [
            (Tag::relation(file), Target::Relation(file)),
            (Tag::page(page), Target::Page(page)),
            (Tag::row(page, number), Target::Row(page, number)),
            (Tag::key(file, wide), Target::Key(file, wide)),
            (Tag::transaction(wide), Target::Transaction(wide)),
            (Tag::advisory(wide), Target::Advisory(wide)),
        ];
        cases.iter().for_each(|(tag, target)| assert_eq!(tag.target(), *target));
    }
}
