//! `Serde<T>` stores a value so that it reads back, or refuses it.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;

use hashidx::{Canonical, Codec, Error, Serde, TypedIndex};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use static_assertions::{assert_impl_all, assert_not_impl_any};

use crate::support::*;

assert_impl_all!(Serde<BTreeMap<u8, u8>>: Canonical);
assert_not_impl_any!(Serde<HashMap<u8, u8>>: Canonical);
assert_not_impl_any!((u8, f64): Canonical);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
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
    let ada = User { name: "Ada".into(), born: 1815 };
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
