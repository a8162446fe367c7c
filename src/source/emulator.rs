//! Unsigned tokens for Azurite, tests and a first try. No real service accepts them.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::{Capabilities, Machine, Source, Step, Verdict};
use crate::model::{
    Account, Ask, Failure, Id, Kind, Listing, Principal, Secret, Token, epoch_seconds,
};

pub(crate) const STEP: Step = Step {
    name: "emulator",
    waits_for: "the emulator",
    is_real: false,
    find: |machine, _| Box::pin(async { Ok(find(machine)) }),
};

const LIFETIME: Duration = Duration::from_secs(3600);

struct Emulator(Account);

fn find(machine: &Machine) -> Verdict {
    let settings = &machine.settings;
    let made_up = |last: u8| Id::parse(&format!("00000000-0000-0000-0000-{last:012}"));
    let principal = Principal {
        tenant_id: settings.tenant_id.clone().or_else(|| made_up(1)),
        object_id: made_up(2),
        client_id: settings.client_id.clone().or_else(|| made_up(3)),
        name: Some(
            settings
                .client_id
                .as_ref()
                .map_or(STEP.name.into(), |id| format!("{} {id}", STEP.name)),
        ),
    };
    let name = match &settings.subscription_id {
        Some(wanted) => wanted.id().is_none().then(|| wanted.as_str()),
        None => Some("Emulator"),
    };
    Verdict::ready(Emulator(Account {
        subscription_id: settings.subscription_guid().or_else(|| made_up(4)),
        subscription_name: name.map(String::from),
        ..Account::new(STEP.name, Kind::Person, principal)
    }))
}

#[async_trait]
impl Source for Emulator {
    fn account(&self) -> &Account {
        &self.0
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::of_service(STEP.waits_for)
    }

    async fn fetch(&self, ask: &Ask) -> Result<Token, Failure> {
        let principal = &self.0.principal;
        let tenant = ask.tenant.as_ref().or(principal.tenant_id.as_ref());
        let now = SystemTime::now();
        // Entra backdates its tokens too, for a service whose clock is a little behind.
        let issued = epoch_seconds(now).saturating_sub(300);
        let claims = json!({
            "aud": ask.resource.as_str(),
            // Azurite accepts only Entra's issuers.
            "iss": format!("https://sts.windows.net/{}/", tenant.map_or("", Id::as_str)),
            "iat": issued,
            "nbf": issued,
            "exp": epoch_seconds(now + LIFETIME),
            "tid": tenant,
            "oid": principal.object_id,
            "sub": principal.object_id,
            "appid": principal.client_id,
        });
        let parts = [
            r#"{"typ":"JWT","alg":"none"}"#,
            &claims.to_string(),
            "unsigned",
        ];
        let jwt = parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
        Token::new(Secret::new(jwt), now + LIFETIME).ok_or_else(|| {
            Failure::upstream("the token would be too long", "ask for a shorter resource")
        })
    }

    async fn subscriptions(&self, _: &[Id]) -> Option<Result<Listing, Failure>> {
        Some(Ok(Listing::default()))
    }
}
