//! The codecs of tuples.

use smallvec::SmallVec;

use super::codec::{Canonical, Codec, CodecError};

/// Most keys fit, so that a lookup allocates nothing.
type Bytes = SmallVec<[u8; 64]>;

fn put_member<C: Codec>(bytes: &mut Bytes, input: C::Input<'_>) -> Result<(), CodecError> {
    let member = C::encode(input)?;
    let member = member.as_ref();
    match C::FIXED_BYTES {
        Some(fixed) => assert_eq!(member.len(), fixed, "{} has a wrong FIXED_BYTES", C::name()),
        None => bytes.extend_from_slice(&u32::try_from(member.len())?.to_le_bytes()),
    }
    bytes.extend_from_slice(member);
    Ok(())
}

fn take_member<C: Codec>(rest: &mut &[u8]) -> Result<C::Output, CodecError> {
    let mut take = |bytes| rest.split_off(..bytes).ok_or("it ends within a member");
    let length = match C::FIXED_BYTES {
        Some(fixed) => fixed,
        None => u32::decode(take(size_of::<u32>())?)? as usize,
    };
    C::decode(take(length)?)
}

const fn sum(sizes: &[Option<usize>]) -> Option<usize> {
    match sizes {
        [] => Some(0),
        [Some(first), rest @ ..] if let Some(rest) = sum(rest) => Some(*first + rest),
        _ => None,
    }
}

/// The last member takes the rest of the bytes, and so needs no length.
macro_rules! tuple {
    ($($member:ident $at:tt),+; $last:ident $last_at:tt) => {
        impl<$($member: Codec,)+ $last: Codec> Codec for ($($member,)+ $last) {
            type Input<'a> = ($($member::Input<'a>,)+ $last::Input<'a>);
            type Output = ($($member::Output,)+ $last::Output);

            const FIXED_BYTES: Option<usize> = sum(&[$($member::FIXED_BYTES,)+ $last::FIXED_BYTES]);

            fn name() -> String {
                format!("({})", [$($member::name(),)+ $last::name()].join(", "))
            }

            fn encode(input: Self::Input<'_>) -> Result<impl AsRef<[u8]>, CodecError> {
                let mut bytes = Bytes::new();
                $(put_member::<$member>(&mut bytes, input.$at)?;)+
                bytes.extend_from_slice($last::encode(input.$last_at)?.as_ref());
                Ok(bytes)
            }

            fn decode(mut bytes: &[u8]) -> Result<Self::Output, CodecError> {
                Ok(($(take_member::<$member>(&mut bytes)?,)+ $last::decode(bytes)?))
            }
        }

        impl<$($member: Canonical,)+ $last: Canonical> Canonical for ($($member,)+ $last) {}
    };
}

tuple!(A 0; B 1);
tuple!(A 0, B 1; C 2);
tuple!(A 0, B 1, C 2; D 3);
tuple!(A 0, B 1, C 2, D 3; E 4);
tuple!(A 0, B 1, C 2, D 3, E 4; F 5);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5; G 6);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6; H 7);
