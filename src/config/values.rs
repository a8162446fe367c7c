//! The value of every setting, read in the order of their declarations.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::layers::Layers;
use super::settings::{declarations, setting};
use super::{Callers, Cloud, LogFormat, Platform, Via, parse};
use crate::model::{Id, ProfileName, Resource, SourceName, SubscriptionRef};

/// The limits of the brokers that these tokens come through. Those brokers apply them, and record refusals.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OuterLimits {
    pub allow_resources: Vec<Resource>,
    pub any: bool,
}

macro_rules! values {
    ($layers:ident; $(
        #[doc = $help:literal]
        $name:ident: $type:ty, $value_name:literal = $default:literal $(or $fallback:ident)*,
            $read:ident($($argument:expr),*);
    )*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct Settings {
            $(pub $name: $type,)*
            /// The file that `--config` names.
            pub named_file: Option<PathBuf>,
            /// `login` is about to add the profile.
            pub is_profile_new: bool,
            /// What a profile says in place of an account or a tenant that it does not name.
            pub implied_identity: Vec<String>,
            /// Some of the profiles that could have been chosen, if none was.
            pub unchosen_profiles: Vec<ProfileName>,
            pub outer: OuterLimits,
        }

        impl Settings {
            pub(super) fn read($layers: &Layers<'_>) -> Self {
                $(let $name = $layers.$read(setting::$name, $($argument),*);)*
                Self {
                    $($name,)*
                    named_file: None,
                    is_profile_new: false,
                    implied_identity: Vec::new(),
                    unchosen_profiles: $layers.unchosen_profiles(),
                    outer: OuterLimits::default(),
                }
            }
        }
    };
}

declarations!(values);
