//! What a frame's body is: version 1's positional bincode, or the MessagePack with named fields that
//! newer sides agree on, which can gain fields.

use jobwarden_core::protocol::v1::{self, Frozen};
use jobwarden_core::protocol::{Reply, Request};
use jobwarden_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::{self, Frame, Kind};

/// No request or reply nests deeper, and an unknown field must not exhaust the stack.
const MOST_DEPTH: usize = 32;

/// The form of a call. Its answer has the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Encoding {
    Version1,
    Named,
}

impl Encoding {
    pub fn encode_call(self, id: u64, request: &Request) -> Result<Vec<u8>> {
        match self {
            Self::Version1 => frame::encode(Kind::CALL, id, &v1::Request::freeze(request)),
            Self::Named => encode_named(Kind::NAMED_CALL, id, request),
        }
    }

    pub fn decode_call(self, frame: &Frame) -> Result<Request> {
        match self {
            Self::Version1 => frame.decode().map(v1::Request::thaw),
            Self::Named => decode_named(frame),
        }
    }

    pub fn encode_answer(self, id: u64, answer: Result<&Reply, &Error>) -> Result<Vec<u8>> {
        match self {
            Self::Version1 => {
                let answer = answer.map(v1::Reply::freeze).map_err(v1::Error::freeze);
                frame::encode(Kind::ANSWER, id, &answer)
            }
            Self::Named => encode_named(Kind::ANSWER, id, &answer),
        }
    }

    pub fn decode_answer(self, frame: &Frame) -> Result<Result<Reply>> {
        match self {
            Self::Version1 => Ok(frame.decode_answer()?.map(v1::Reply::thaw)),
            Self::Named => decode_named(frame),
        }
    }
}

fn encode_named(kind: Kind, id: u64, body: &impl Serialize) -> Result<Vec<u8>> {
    frame::with_body(kind, id, |frame| rmp_serde::encode::write_named(frame, body))
}

fn decode_named<T: DeserializeOwned>(frame: &Frame) -> Result<T> {
    let mut body = rmp_serde::Deserializer::from_read_ref(&frame.body);
    body.set_max_depth(MOST_DEPTH);
    T::deserialize(&mut body).map_err(|_| frame::not_understood())
}

/// What the server at the other end of a connection can do.
#[derive(Debug)]
pub(super) struct Agreement {
    pub encoding: Encoding,
    /// Its [`Request::features`].
    pub features: Vec<String>,
}

impl Agreement {
    pub fn has_feature(&self, feature: &str) -> bool {
        self.features.iter().any(|known| known == feature)
    }

    /// Refuses a request of which the server would drop a part.
    pub fn check(&self, request: &Request) -> Result<()> {
        let mut lacking = request.needs();
        lacking.retain(|feature| !self.has_feature(feature));
        if lacking.is_empty() {
            return Ok(());
        }
        Err(ErrorKind::Unsupported.error(format!(
            "nothing was done, as the session's server is an older jobwarden, which lacks {}. Its jobs run on: \
             use another session, or stop this one when they are done, with a newer jobwarden installed there",
            lacking.join(" and ")
        )))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_named_reply_may_have_fields_that_this_release_does_not_know() {
        #[derive(Serialize)]
        enum Later {
            Listing { jobs: [u8; 0], next: u64, later: (bool, &'static str), damaged: [u8; 0] },
        }
        let later = Later::Listing { jobs: [], next: 7, later: (true, "x"), damaged: [] };
        let body = rmp_serde::to_vec_named(&Result::<_>::Ok(later)).unwrap();
        let answer = Encoding::Named.decode_answer(&Frame { kind: Kind::ANSWER, id: 1, body });
        let Ok(Ok(Reply::Listing(listing))) = answer else { panic!("{answer:?}") };
        assert_eq!(listing.next.unwrap().number(), 7);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_body_decodes_or_is_unsupported(body in vec(prop_oneof![0..16_u8, any::<u8>()], 0..64)) {
            let frame = Frame { kind: Kind::CALL, id: 1, body };
            for encoding in [Encoding::Version1, Encoding::Named] {
                let errors = [encoding.decode_call(&frame).err(), encoding.decode_answer(&frame).err()];
                prop_assert!(errors.iter().flatten().all(|error| error.kind == ErrorKind::Unsupported));
            }
        }
    }
}
