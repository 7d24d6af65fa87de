//! Recognising an `anyhow::Error` in generic code, before boxing it hides the type inside.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::mem::{self, ManuallyDrop};

/// Gives `value` as an `anyhow::Error` if it is one, and otherwise gives it back.
///
/// `Any` would do this safely, but only for `'static` types, and a borrowed `&str` is an error too.
pub(crate) fn as_anyhow<T>(value: T) -> Result<anyhow::Error, T> {
    if typeid::of::<T>() != TypeId::of::<anyhow::Error>() {
        return Err(value);
    }
    // SAFETY: the ids are equal only if the types differ in nothing but lifetimes, and
    // `anyhow::Error` has none. The original is not dropped, so the copy is the only owner.
    Ok(unsafe { mem::transmute_copy::<T, anyhow::Error>(&ManuallyDrop::new(value)) })
}
