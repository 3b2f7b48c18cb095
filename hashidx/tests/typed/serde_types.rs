//! `Serde<T>` stores a value so that it reads back, or refuses it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;

use hashidx::{Canonical, Codec, Error, Serde, SerdeKey, TypedIndex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::support::*;

assert_impl_all!(SerdeKey<BTreeMap<u8, u8>>: Canonical);
assert_not_impl_any!(Serde<u8>: Canonical);
assert_not_impl_any!(SerdeKey<HashMap<u8, u8>>: Canonical);
assert_not_impl_any!((u8, f64): Canonical);

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct User {
    name: String,
    born: u16,
}

#[track_caller]
fn assert_reads_back<T: Serialize + DeserializeOwned + PartialEq + Debug + 'static>(value: T) {
    let index = create::<u8, Serde<T>>();
    index.put(1, &value).unwrap();
    assert_eq!(index.get(1).unwrap(), Some(value));
}

#[track_caller]
fn refusal<T: Serialize + DeserializeOwned + 'static>(value: T) -> String {
    let index = create::<u8, Serde<T>>();
    let error = index.put(1, &value).unwrap_err();
    assert!(matches!(error, Error::Encode { .. }) && index.is_empty().unwrap());
    error.to_string()
}

#[test]
fn names_and_bytes_never_change() {
    assert_eq!(Serde::<User>::name(), "Serde<User>");
    assert_eq!(
        Serde::<(Vec<Option<User>>, [User; 2], HashMap<String, User>)>::name(),
        "Serde<(Vec<Option<User>>, [User; 2], HashMap<String, User>)>"
    );
    assert_eq!(SerdeKey::<User>::name(), "SerdeKey<User>");
    let ada = User { name: "Ada".into(), born: 1815 };
    assert_eq!(bytes::<SerdeKey<User>>(&ada), bytes::<Serde<User>>(&ada));
    assert_eq!(bytes::<Serde<User>>(&ada), b"\x82\xa4name\xa3Ada\xa4born\xcd\x07\x17");
}

#[test]
fn every_shape_of_serde_reads_back() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Event {
        Visit { from: IpAddr },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Either {
        Number(u64),
        Text(String),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row {
        #[serde(flatten)]
        event: Event,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        gone: Option<u8>,
    }
    let event = Event::Visit { from: [127, 0, 0, 1].into() };
    assert_reads_back(Row { event, note: None, gone: None });
    assert_reads_back(vec![Either::Number(u64::MAX), Either::Text("x".repeat(100_000))]);
    assert_reads_back(HashMap::from([((i128::MIN, 'é'), f64::INFINITY)]));
    assert_reads_back((Some(Some(0xc0_u8)), Some(vec![None::<u8>]), Some(Ok::<(), u8>(()))));
}

#[test]
fn a_some_that_would_read_back_as_none_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Wrapper(Option<u8>);
    #[derive(Serialize, Deserialize)]
    enum Patch {
        Set { field: Vec<Option<Wrapper>> },
    }
    for error in [
        refusal(Some(None::<u8>)),
        refusal(BTreeMap::from([(1, Some(()))])),
        refusal(Patch::Set { field: vec![None, Some(Wrapper(None))] }),
    ] {
        assert!(error.contains("would read back as `None`"), "{error}");
    }
}

#[test]
fn a_value_that_could_not_be_read_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Secret {
        #[serde(skip_serializing)]
        #[allow(dead_code)]
        password: u8,
    }
    assert!(refusal(Secret { password: 1 }).contains("read back: missing field `password`"));
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Chain {
    End,
    Link(Box<Chain>),
    Many(Vec<Chain>),
}

#[test]
fn nesting_is_limited_so_that_no_bytes_overflow_the_stack() {
    let chain = |depth| (0..depth).fold(Chain::End, |it, _| Chain::Link(it.into()));
    assert_reads_back(chain(250));
    refusal(chain(300));
    for level in [&b"\x81\xa4Link"[..], b"\x81\xa4Many\x91"] {
        assert!(Serde::<Chain>::decode(&level.repeat(1_000_000)).is_err());
    }
}

#[test]
fn bytes_after_the_end_are_refused() {
    assert!(Serde::<u8>::decode(&[1]).is_ok() && Serde::<u8>::decode(&[1, 2]).is_err());
}

#[test]
fn a_struct_may_gain_lose_and_reorder_fields_but_a_new_name_needs_a_retype() {
    mod later {
        #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct User {
            pub mail: Option<String>,
            pub born: u32,
        }
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct Person {
            pub name: String,
        }
    }
    let store = store();
    let ada = User { name: "Ada".into(), born: 1815 };
    open::<u8, Serde<User>>(&store).unwrap().put(1, &ada).unwrap();

    let read = open::<u8, Serde<later::User>>(&store).unwrap().get(1).unwrap();
    assert_eq!(read, Some(later::User { mail: None, born: 1815 }));

    assert!(matches!(open::<u8, Serde<later::Person>>(&store), Err(Error::WrongTypes { .. })));
    let people = TypedIndex::<u8, Serde<later::Person>>::retype(raw(&store)).unwrap();
    assert_eq!(people.get(1).unwrap().unwrap().name, "Ada");
}

#[test]
fn a_key_type_that_has_gained_a_field_is_refused_because_lookups_would_miss() {
    mod later {
        #[derive(Debug, Hash, serde::Serialize, serde::Deserialize)]
        pub struct User {
            name: String,
            born: u16,
            died: Option<u16>,
        }
    }
    // Keys in the bucket, in a record, and beside a value of many pages.
    for (name_bytes, value_bytes) in [(3, 0), (500, 0), (3, 100_000)] {
        let (store, user) = (store(), User { name: "a".repeat(name_bytes), born: 1815 });
        let value = vec![7; value_bytes];
        open::<SerdeKey<User>, Vec<u8>>(&store).unwrap().put(&user, &value).unwrap();

        let error = open::<SerdeKey<later::User>, Vec<u8>>(&store).unwrap_err().to_string();
        assert!(error.ends_with("no lookup would find it"), "{error}");
        assert!(TypedIndex::<SerdeKey<later::User>, Vec<u8>>::retype(raw(&store)).is_err());
        assert_eq!(
            open::<SerdeKey<User>, Vec<u8>>(&store).unwrap().get(&user).unwrap(),
            Some(value)
        );
    }
}
