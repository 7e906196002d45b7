//! A variant goes by one name, in JSON, in the database and in words.

use serde::de::{DeserializeOwned, IntoDeserializer, value::Error};

macro_rules! display_as_serialized {
    ($($name:ty),*) => {
        $(impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(serde_json::json!(self).as_str().ok_or(std::fmt::Error)?)
            }
        })*
    };
}

pub(crate) use display_as_serialized;

pub fn named<T: DeserializeOwned>(name: String) -> Result<T, Error> {
    T::deserialize(name.into_deserializer())
}
