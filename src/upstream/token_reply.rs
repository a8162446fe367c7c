//! Reads a token from any source's JSON. Sources differ in field names and in how they write a time.

use std::time::{Duration, SystemTime};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::model::{Claims, Failure, Secret, TOKEN_LIMIT, Token, from_epoch_seconds};

/// The most that we read from a source.
pub(crate) const REPLY_LIMIT: usize = 1024 * 1024;
/// Entra's longest tokens last 28 hours.
const LONGEST_LIFE: Duration = Duration::from_secs(48 * 3600);
const LIFE_WHEN_UNKNOWN: Duration = Duration::from_secs(300);

/// The JSON object in `bytes`, or `Null`. Wrapper scripts print banners before it and notes after it.
pub(crate) fn json(bytes: &[u8]) -> Value {
    let start = bytes.iter().position(|byte| *byte == b'{').unwrap_or(0);
    let first = serde_json::Deserializer::from_slice(&bytes[start..])
        .into_iter::<Value>()
        .next();
    first.and_then(Result::ok).unwrap_or_default()
}

pub(crate) fn token(peer: &str, reply: &Value, now: SystemTime) -> Result<Token, Failure> {
    let text = ["access_token", "accessToken", "token"]
        .iter()
        .find_map(|field| reply[field].as_str());
    let secret = Secret::new(text.ok_or_else(|| malformed(peer))?);
    let expires_on = expiry(reply, &secret, now).unwrap_or(now + LIFE_WHEN_UNKNOWN);
    checked(peer, secret, expires_on, now)
}

/// Applies our limits to a token that `peer` gave.
pub(crate) fn checked(
    peer: &str,
    secret: Secret,
    expires_on: SystemTime,
    now: SystemTime,
) -> Result<Token, Failure> {
    if secret.expose().len() > TOKEN_LIMIT {
        return Err(Failure::upstream(
            format!("{peer} gave a token over the limit of {TOKEN_LIMIT} bytes"),
            "have the application's tokens carry fewer groups or optional claims",
        ));
    }
    Token::new(secret, expires_on.min(now + LONGEST_LIFE)).ok_or_else(|| malformed(peer))
}

/// This failure never quotes the reply, which may hold a token in a shape that we do not know.
pub(crate) fn malformed(peer: &str) -> Failure {
    Failure::upstream(
        format!("{peer} answered, but not with a well-formed token"),
        format!("check that it really is {peer} that answers, and not a proxy or a wrapper"),
    )
}

fn expiry(reply: &Value, token: &Secret, now: SystemTime) -> Option<SystemTime> {
    let stated = instant(&reply["expires_on"]).or_else(|| instant(&reply["expiresOn"]));
    let counted =
        seconds(&reply["expires_in"]).map(|life| now + Duration::from_secs(life).min(LONGEST_LIFE));
    // We take the earlier time, because IMDS counts `expires_in` from issue, and a slow clock overstates
    // `expires_on`.
    [stated, counted]
        .into_iter()
        .flatten()
        .min()
        .or_else(|| Claims::read(token).expires_on)
        .or_else(|| local_time(reply["expiresOn"].as_str()?))
}

fn seconds(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    number.is_finite().then_some(number as u64)
}

/// An epoch number or string, RFC 3339, or App Service's month/day/year.
fn instant(value: &Value) -> Option<SystemTime> {
    let written = |text: &str| {
        let with_offset = ["%m/%d/%Y %H:%M:%S %:z", "%m/%d/%Y %I:%M:%S %p %:z"];
        let in_utc =
            |format: &str| jiff::Timestamp::strptime(format, format!("{text} +00:00")).ok();
        let time = text.parse::<jiff::Timestamp>().ok().or_else(|| {
            with_offset.iter().find_map(|format| {
                jiff::Timestamp::strptime(format, text)
                    .ok()
                    .or_else(|| in_utc(format))
            })
        })?;
        u64::try_from(time.as_second()).ok()
    };
    seconds(value)
        .or_else(|| written(value.as_str()?))
        .filter(|epoch| *epoch > 0)
        .map(from_epoch_seconds)
}

/// `az` before 2.54 gives only a local time. In the hour that daylight saving repeats, we take the earlier
/// reading.
fn local_time(text: &str) -> Option<SystemTime> {
    let time = TimeZone::system()
        .to_timestamp(text.parse::<DateTime>().ok()?)
        .ok()?;
    u64::try_from(time.as_second()).ok().map(from_epoch_seconds)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::epoch_seconds;

    const NOW: u64 = 1_800_000_000;

    fn life(mut reply: Value) -> i64 {
        reply["access_token"] = "opaque".into();
        let token = token("IMDS", &reply, from_epoch_seconds(NOW)).unwrap();
        epoch_seconds(token.expires_on) as i64 - NOW as i64
    }

    #[test]
    fn every_way_to_write_a_time_gives_the_same_expiry() {
        for time in [
            json!(1_800_003_600),
            json!("1800003600"),
            json!(1_800_003_600.25),
            json!("2027-01-15T09:00:00Z"),
            json!("2027-01-15T10:00:00.0000000+01:00"),
            json!("01/15/2027 09:00:00 +00:00"),
            json!("1/15/2027 9:00:00 AM +00:00"),
            json!("01/15/2027 09:00:00"),
        ] {
            assert_eq!(life(json!({ "expires_on": time })), 3600, "{time}");
        }
    }

    #[test]
    fn an_unknown_or_absurd_expiry_is_neither_1970_nor_for_ever() {
        for time in [
            json!(null),
            json!(0),
            json!(-5),
            json!("soon"),
            json!("NaN"),
        ] {
            assert_eq!(life(json!({ "expires_on": time })), 300, "{time}");
        }
        assert_eq!(
            life(json!({ "expires_on": 1e300, "expires_in": u64::MAX })),
            48 * 3600
        );
    }

    #[test]
    fn the_earlier_of_two_expiries_wins() {
        assert_eq!(
            life(json!({ "expires_on": NOW + 600, "expires_in": 86400 })),
            600
        );
        assert_eq!(
            life(json!({ "expires_on": NOW + 4 * 3600, "expires_in": "3600" })),
            3600
        );
    }
}
