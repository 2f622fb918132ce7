//! How a type of version 1 is declared, and tied to today's type of the same name.
//!
//! The conversions name every field and variant of today's type. So a new one does not compile
//! until it is listed as `later`, which an older server refuses, or as `dropped`, which loses nothing.
//! A new field whose own fields are listed in that way is one of the `parts`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use crate::os_text::HasOsText;
use crate::terminal::{Key, Size};
use crate::{Cursor, JobId, SessionName, Signal};

/// A type of version 1.
pub trait Frozen: Sized {
    /// Today's type.
    type Now;

    /// What version 1 can carry of a value.
    fn freeze(now: &Self::Now) -> Self;

    /// The value, with the default for all that came later.
    fn thaw(self) -> Self::Now;

    /// Adds the name of each `later` field that the value sets.
    fn needs(_now: &Self::Now, _features: &mut Vec<&'static str>) {}

    /// Adds the name of every `later` field.
    fn features(_features: &mut Vec<&'static str>) {}
}

macro_rules! frozen_struct {
    ($name:ident = $($now:ident)::+ { $($field:ident: $type:ty),* $(,)? }
     $(parts { $($part:ident: $of:ty),* })?
     $(later { $($later:ident),* $(,)? })? $(dropped { $($dropped:ident),* $(,)? })?) => {
        #[derive(Debug, serde::Serialize, serde::Deserialize)]
        pub struct $name { $($field: $type),* }

        impl Frozen for $name {
            type Now = $($now)::+;

            fn freeze(_now: &Self::Now) -> Self {
                Self { $($field: Frozen::freeze(&_now.$field)),* }
            }

            fn thaw(self) -> Self::Now {
                $($now)::+ {
                    $($field: self.$field.thaw(),)*
                    $($($part: Default::default(),)*)?
                    $($($later: Default::default(),)*)?
                    $($($dropped: Default::default(),)*)?
                }
            }

            fn needs(now: &Self::Now, features: &mut Vec<&'static str>) {
                $(<$type>::needs(&now.$field, features);)*
                $($(<$of>::needs(&now.$part, features);)*)?
                $($(features.extend(is_set(&now.$later).then_some(stringify!($later)));)*)?
            }

            fn features(features: &mut Vec<&'static str>) {
                $(<$type>::features(features);)*
                $($(<$of>::features(features);)*)?
                $($(features.push(stringify!($later));)*)?
            }
        }
    };
}

/// A `later` variant has the name of its feature, and is carried as the older one that follows its arrow.
macro_rules! frozen_enum {
    ($name:ident = $now:ty {
        $($variant:ident $(($item:ident: $of:ty))? $({ $($field:ident: $type:ty),* })?),* $(,)?
     } $(later { $($later:ident $feature:literal => $older:ident),* $(,)? })?) => {
        #[derive(Debug, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($variant $(($of))? $({ $($field: $type),* })?),* }

        impl Frozen for $name {
            type Now = $now;

            fn freeze(now: &$now) -> Self {
                type Now = $now;
                match now {
                    $(Now::$variant $(($item))? $({ $($field),* })? => Self::$variant
                        $((Frozen::freeze($item)))? $({ $($field: Frozen::freeze($field)),* })?,)*
                    $($(Now::$later { .. } => Self::$older,)*)?
                }
            }

            fn thaw(self) -> $now {
                type Now = $now;
                match self {
                    $(Self::$variant $(($item))? $({ $($field),* })? => Now::$variant
                        $(($item.thaw()))? $({ $($field: $field.thaw()),* })?,)*
                }
            }

            fn needs(now: &$now, _features: &mut Vec<&'static str>) {
                type Now = $now;
                match now {
                    $(Now::$variant $(($item))? $({ $($field),* })? => {
                        $(<$of>::needs($item, _features);)?
                        $($(<$type>::needs($field, _features);)*)?
                    })*
                    $($(Now::$later { .. } => _features.push($feature),)*)?
                }
            }

            fn features(_features: &mut Vec<&'static str>) {
                $($(<$of>::features(_features);)? $($(<$type>::features(_features);)*)?)*
                $($(_features.push($feature);)*)?
            }
        }
    };
}

pub(super) use {frozen_enum, frozen_struct};

pub(super) fn is_set<T: Default + PartialEq>(value: &T) -> bool {
    *value != T::default()
}

macro_rules! unchanged {
    ($($type:ty),* $(,)?) => {$(
        impl Frozen for $type {
            type Now = Self;

            fn freeze(now: &Self) -> Self {
                Clone::clone(now)
            }

            fn thaw(self) -> Self {
                self
            }
        }
    )*};
}

// These have no parts that could grow, and the golden bytes hold them still.
unchanged! {
    bool, u16, u32, u64, usize, i32, String, Duration, uuid::Uuid, chrono::DateTime<chrono::Utc>,
    (u16, u16), (JobId, usize), BTreeMap<String, String>,
    Range<Cursor>, JobId, Cursor, SessionName, Signal, Size, Key,
}

macro_rules! container {
    ($container:ident, |$now:ident| $freeze:expr, |$old:ident| $thaw:expr, |$all:ident| $items:expr) => {
        impl<T: Frozen> Frozen for $container<T> {
            type Now = $container<T::Now>;

            fn freeze($now: &Self::Now) -> Self {
                $freeze
            }

            fn thaw(self) -> Self::Now {
                let $old = self;
                $thaw
            }

            fn needs($all: &Self::Now, features: &mut Vec<&'static str>) {
                $items.for_each(|item| T::needs(item, features));
            }

            fn features(features: &mut Vec<&'static str>) {
                T::features(features);
            }
        }
    };
}

container!(Option, |now| now.as_ref().map(T::freeze), |old| old.map(T::thaw), |all| all.iter());
container!(
    Vec,
    |now| now.iter().map(T::freeze).collect(),
    |old| old.into_iter().map(T::thaw).collect(),
    |all| all.iter()
);
container!(Box, |now| Box::new(T::freeze(now)), |old| Box::new((*old).thaw()), |all| {
    std::iter::once(&**all)
});

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct Bytes(#[serde(with = "serde_bytes")] Vec<u8>);

impl Frozen for Bytes {
    type Now = Vec<u8>;

    fn freeze(now: &Vec<u8>) -> Self {
        Self(now.clone())
    }

    fn thaw(self) -> Vec<u8> {
        self.0
    }
}

/// Paths, arguments or variables, in the form that every system reads.
#[derive(serde::Serialize, serde::Deserialize)]
#[serde(transparent, bound = "")]
pub struct Portable<T: HasOsText>(T::Portable);

impl<T: HasOsText> std::fmt::Debug for Portable<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Portable")
    }
}

impl<T: HasOsText> Frozen for Portable<T> {
    type Now = T;

    fn freeze(now: &T) -> Self {
        Self(now.to_portable())
    }

    fn thaw(self) -> T {
        T::from_portable(self.0)
    }
}
