//! Reads JSON into types as Go does, where a key matches a field in any case.
//!
//! `pulumi stack import` relies on that: it writes `Latest` where an update writes `latest`.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// A struct whose fields are named in lower case.
pub(crate) struct AnyCase<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyCase<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Fields(PhantomData))
    }
}

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = AnyCase<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<AnyCase<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(Folded(map))).map(AnyCase)
    }
}

/// Wraps a map, and then the reader of each of its keys.
struct Folded<T>(T);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Folded<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        field: K,
    ) -> Result<Option<K::Value>, A::Error> {
        self.0.next_key_seed(Folded(field))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, value: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(value)
    }
}

impl<'de, K: DeserializeSeed<'de>> DeserializeSeed<'de> for Folded<K> {
    type Value = K::Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<K::Value, D::Error> {
        input.deserialize_str(self)
    }
}

impl<'de, K: DeserializeSeed<'de>> Visitor<'de> for Folded<K> {
    type Value = K::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<K::Value, E> {
        if key
            .bytes()
            .all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase())
        {
            return self.0.deserialize(StrDeserializer::new(key));
        }
        // Go also takes the long s and the Kelvin sign for letters of ASCII.
        let folded = key.chars().map(|c| match c {
            '\u{17F}' => 's',
            '\u{212A}' => 'k',
            _ => c.to_ascii_lowercase(),
        });
        self.0
            .deserialize(StrDeserializer::new(&String::from_iter(folded)))
    }
}

/// An item of a long list, of which few are worth keeping.
pub(crate) trait Sifted {
    fn matters(&self) -> bool;
}

/// The items of an array that matter. The rest take no memory.
pub(crate) struct Kept<T> {
    pub items: Vec<T>,
    /// How long the whole array is.
    pub total: usize,
}

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            total: 0,
        }
    }
}

impl<'de, T: Deserialize<'de> + Sifted> Deserialize<'de> for Kept<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de> + Sifted> Visitor<'de> for Kept<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(AnyCase(item)) = items.next_element::<AnyCase<T>>()? {
            self.total += 1;
            self.items.extend(Some(item).filter(T::matters));
        }
        Ok(self)
    }
}

/// Tells a field that is null, which gives `Some(None)`, from one that is absent.
pub(super) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(input).map(Some)
}
