//! The one answer to "is that running broker who I want?".

use std::path::{Path, PathBuf};

use crate::config::Settings;
use crate::model::{Account, Id, Kind, Principal, ProfileName, SourceName, SubscriptionRef};
use crate::vars::{self, CredentialKind, Role};

/// Any broker meets what is left open here.
#[derive(Clone, Default)]
pub(super) struct Wanted {
    /// An account whose very sign-in the broker must have.
    pub account: Option<Account>,
    pub profile: Option<ProfileName>,
    pub az_folder: Option<PathBuf>,
    /// The variable or setting that holds the credential of `client_id`.
    pub credential: Option<&'static str>,
    pub sources: Vec<SourceName>,
    pub client_id: Option<Id>,
    pub tenant_id: Option<Id>,
    pub subscription: Option<SubscriptionRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Difference {
    /// The broker is someone else, whatever it is asked for.
    SignIn,
    Source,
    /// A broker may serve these three when a request names them.
    Client,
    Tenant,
    Subscription,
}

impl Wanted {
    pub(super) fn by(settings: &Settings) -> Self {
        let client_id = settings.client_id.clone();
        let az_folder = settings.az_config_dir.as_ref();
        Self {
            profile: settings.profile.clone(),
            az_folder: az_folder.and_then(|folder| std::path::absolute(folder).ok()),
            sources: settings.source.clone(),
            client_id: client_id.filter(|id| !settings.client_id_aliases.contains(id)),
            tenant_id: settings.tenant_id.clone(),
            subscription: settings.subscription_id.clone(),
            ..Self::default()
        }
    }

    pub(super) fn sign_in_of(account: &Account) -> Self {
        Self {
            account: Some(account.clone()),
            ..Self::default()
        }
    }

    /// The tenant counts only if both sides know its GUID.
    pub(super) fn ids_of(ours: &Principal, theirs: &Account) -> Self {
        let tenants = [&ours.tenant_id, &theirs.principal.tenant_id];
        let is_comparable = tenants
            .iter()
            .all(|id| id.as_ref().is_some_and(|id| !id.is_domain()));
        Self {
            client_id: ours.client_id.clone(),
            tenant_id: is_comparable.then(|| ours.tenant_id.clone()).flatten(),
            ..Self::default()
        }
    }

    pub(super) fn is_met_by(&self, theirs: &Account) -> bool {
        self.differences(theirs).is_empty()
    }

    pub(super) fn differences(&self, theirs: &Account) -> Vec<Difference> {
        let is_person = theirs.kind == Kind::Person;
        // A person is served for any client id that has no credential there, because programs carry CI's id.
        let client = self.client_id.as_ref().is_some_and(|id| {
            theirs.principal.client_id.as_ref() != Some(id)
                && (!is_person || theirs.other_clients.tenant_of(id).is_some())
        });
        let their_folder = theirs.az_folder.as_ref().map(Path::new);
        let sign_in = differs(&self.profile, theirs.profile.as_ref())
            || (self.az_folder.is_some() && self.az_folder.as_deref() != their_folder)
            || (self.account.as_ref()).is_some_and(|ours| !ours.has_sign_in_of(theirs))
            || (self.credential.is_some() && (is_person || client) && !self.is_shared_with(theirs));
        let source = !self.sources.is_empty() && !self.sources.contains(&theirs.source);
        let tenant = differs(&self.tenant_id, theirs.principal.tenant_id.as_ref());
        let subscription = self.subscription.as_ref().is_some_and(|wanted| {
            wanted.id().is_none() || wanted.id() != theirs.subscription_id.as_ref()
        });
        [
            (Difference::SignIn, sign_in),
            (Difference::Source, source),
            (Difference::Client, client),
            (Difference::Tenant, tenant),
            (Difference::Subscription, subscription),
        ]
        .into_iter()
        .filter_map(|(difference, is_there)| is_there.then_some(difference))
        .collect()
    }

    /// Whether the credential is the CI job's assertion, with which that broker serves any application.
    fn is_shared_with(&self, theirs: &Account) -> bool {
        let is_switch = |name| vars::has_role(name, Role::SignsIn(CredentialKind::OidcSwitch));
        self.credential.is_some_and(is_switch) && theirs.other_clients.by_assertion_in.is_some()
    }
}

fn differs<T: PartialEq>(wanted: &Option<T>, theirs: Option<&T>) -> bool {
    wanted.is_some() && wanted.as_ref() != theirs
}

#[cfg(test)]
mod tests {
    use super::Difference::*;
    use super::*;

    fn id(digit: char) -> Option<Id> {
        Id::parse(&"00000000-0000-0000-0000-000000000000".replace('0', &digit.to_string()))
    }

    /// Each is in the tenant 1 and the subscription 2.
    fn account(source: &'static str, kind: Kind, client: char) -> Account {
        let principal = Principal {
            tenant_id: id('1'),
            client_id: id(client),
            name: (kind == Kind::Person).then(|| "ada".into()),
            ..Principal::default()
        };
        Account {
            subscription_id: id('2'),
            az_folder: (kind == Kind::Person).then(|| "/ada".into()),
            ..Account::new(source, kind, principal)
        }
    }

    /// `words` are pairs such as `client=a`. An id is one digit, repeated.
    fn wanted(words: &'static str) -> Wanted {
        let mut wanted = Wanted::default();
        for (name, value) in words.split(' ').filter_map(|word| word.split_once('=')) {
            let id = value.parse().ok().and_then(id);
            match name {
                "profile" => wanted.profile = ProfileName::parse(value).ok(),
                "folder" => wanted.az_folder = Some(value.into()),
                "credential" => wanted.credential = Some(value),
                "source" => wanted.sources.push(SourceName::new(value)),
                "client" => wanted.client_id = id,
                "tenant" => wanted.tenant_id = id,
                "subscription" => {
                    let text = id.as_ref().map_or(value, Id::as_str);
                    wanted.subscription = SubscriptionRef::parse(text);
                }
                _ => panic!("{name}"),
            }
        }
        wanted
    }

    #[test]
    fn a_broker_differs_only_in_what_is_wanted() {
        let person = account("azure-cli", Kind::Person, 'c');
        let host = account("managed-identity", Kind::ManagedIdentity, 'a');
        let mut app = account("client-secret", Kind::ServicePrincipal, 'a');
        app.profile = ProfileName::parse("deploy").ok();
        let mut job = account("oidc", Kind::ServicePrincipal, 'a');
        job.other_clients.by_assertion_in = id('1');
        #[rustfmt::skip]
        let table: &[(&str, &Account, &[Difference])] = &[
            ("", &person, &[]),
            ("tenant=1 subscription=2 folder=/ada source=azd source=azure-cli", &person, &[]),
            ("tenant=3 subscription=4", &person, &[Tenant, Subscription]),
            ("subscription=Prod", &person, &[Subscription]),
            ("source=azd", &person, &[Source]),
            ("folder=/bob", &person, &[SignIn]),
            ("folder=/ada", &app, &[SignIn]),
            ("profile=deploy", &app, &[]),
            ("profile=prod", &app, &[SignIn]),
            ("profile=deploy", &person, &[SignIn]),
            ("client=a", &person, &[]),
            ("client=a", &app, &[]),
            ("client=b", &app, &[Client]),
            ("client=b", &host, &[Client]),
            ("credential=ARM_CLIENT_SECRET", &person, &[SignIn]),
            ("credential=ARM_CLIENT_SECRET client=c", &person, &[SignIn]),
            ("credential=ARM_CLIENT_SECRET client=a", &app, &[]),
            ("credential=ARM_CLIENT_SECRET client=a tenant=3", &app, &[Tenant]),
            ("credential=ARM_CLIENT_SECRET client=b", &app, &[SignIn, Client]),
            ("credential=ARM_CLIENT_SECRET client=b", &host, &[SignIn, Client]),
            ("credential=ARM_CLIENT_SECRET client=b", &job, &[SignIn, Client]),
            ("credential=ARM_USE_OIDC client=b", &job, &[Client]),
            ("credential=ARM_USE_OIDC client=b", &app, &[SignIn, Client]),
        ];
        for (words, theirs, expected) in table {
            assert_eq!(wanted(words).differences(theirs), *expected, "{words}");
        }
    }

    #[test]
    fn a_sign_in_is_its_user_source_and_folder_in_any_tenant() {
        let ours = account("azure-cli", Kind::Person, 'c');
        type Change = fn(&mut Account);
        let table: [(Change, bool); _] = [
            (|theirs| theirs.principal.tenant_id = id('3'), true),
            (|theirs| theirs.subscription_id = None, true),
            (|theirs| theirs.principal.name = Some("bob".into()), false),
            (|theirs| theirs.az_folder = Some("/bob".into()), false),
            (|theirs| theirs.source = SourceName::new("azd"), false),
        ];
        for (change, is_same) in table {
            let mut theirs = ours.clone();
            change(&mut theirs);
            let is_met = Wanted::sign_in_of(&ours).is_met_by(&theirs);
            assert_eq!(is_met, is_same, "{theirs:?}");
        }
    }
}
