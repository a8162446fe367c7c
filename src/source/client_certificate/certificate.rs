//! Client certificates: reading them, and signing assertions with them.

use std::fmt;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::{self, SystemRandom};
use aws_lc_rs::signature::{KeyPair, RSA_PSS_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::json;
use x509_parser::certificate::X509Certificate;

use super::contents::Contents;
use super::problem::Problem;
use crate::model::{Failure, Secret};

/// This is the longest life that Entra advises for an assertion.
const ASSERTION_SECONDS: i64 = 600;
/// A certificate made a moment ago, by a machine whose clock is ahead, is good to use.
const CLOCK_SKEW_SECONDS: i64 = 300;

/// An RSA key and its certificate.
pub(crate) struct Certificate {
    key: RsaKeyPair,
    /// In DER: the key's own certificate, and then each one's issuer.
    chain: Vec<Vec<u8>>,
    validity: Validity,
}

impl Certificate {
    /// Reads PEM, PFX, or base64 of either, told apart by content.
    pub(crate) fn parse(
        bytes: Vec<u8>,
        password: Option<&Secret>,
        now: SystemTime,
    ) -> Result<Self, Failure> {
        let contents = Contents::read(bytes, password.map_or("", Secret::expose))?;
        Ok(Self::pair_up(contents, unix_seconds(now))?)
    }

    fn pair_up(mut contents: Contents, now: i64) -> Result<Self, Problem> {
        if contents.keys.is_empty() {
            return Err(contents.unusable_key.unwrap_or(Problem::NoKey));
        }
        let certificates = (contents.certificates.iter())
            .map(|der| x509_parser::parse_x509_certificate(der).map(|(_, parsed)| parsed))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| Problem::Damaged)?;
        if certificates.is_empty() {
            return Err(Problem::NoCertificate);
        }

        // A renewed certificate can reuse the key, so several may match. We take the one that is most valid
        // today.
        let (key, leaf, validity) = (certificates.iter())
            .filter_map(|certificate| {
                let public_key = &*certificate.public_key().subject_public_key.data;
                let mut keys = contents.keys.iter();
                let key = keys.position(|key| key.public_key().as_ref() == public_key)?;
                Some((key, certificate, Validity::of(certificate)))
            })
            .max_by_key(|(_, _, validity)| (validity.check(now).is_ok(), validity.last))
            .ok_or(Problem::Mismatched)?;
        validity.check(now)?;
        Ok(Self {
            key: contents.keys.swap_remove(key),
            chain: chain_from(leaf, &certificates),
            validity,
        })
    }

    /// Signs the JWT that stands in for a client secret at `token_url`. `send_chain` adds the
    /// certificates, for applications that trust a subject name and an issuer.
    pub(crate) fn assertion(
        &self,
        client_id: &str,
        token_url: &str,
        send_chain: bool,
        now: SystemTime,
    ) -> Result<Secret, Failure> {
        let now = unix_seconds(now);
        self.validity.check(now)?;

        let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA256, &self.chain[0]));
        let mut header = json!({ "alg": "PS256", "typ": "JWT", "x5t#S256": thumbprint });
        if send_chain {
            header["x5c"] = self.chain.iter().map(|der| STANDARD.encode(der)).collect();
        }
        let claims = json!({
            "aud": token_url,
            "iss": client_id,
            "sub": client_id,
            "jti": random_guid()?,
            "iat": now,
            "nbf": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let signed = [header, claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");

        let mut signature = vec![0; self.key.public_modulus_len()];
        let random = SystemRandom::new();
        self.key
            .sign(&RSA_PSS_SHA256, &random, signed.as_bytes(), &mut signature)
            .map_err(|_| Problem::CannotSign)?;
        let signature = URL_SAFE_NO_PAD.encode(signature);
        Ok(Secret::new(format!("{signed}.{signature}")))
    }
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[certificate]")
    }
}

/// The first and last second at which a certificate is good, in Unix time.
#[derive(Clone, Copy)]
struct Validity {
    first: i64,
    last: i64,
}

impl Validity {
    fn of(certificate: &X509Certificate<'_>) -> Self {
        Self {
            first: certificate.validity().not_before.timestamp(),
            last: certificate.validity().not_after.timestamp(),
        }
    }

    fn check(self, now: i64) -> Result<(), Problem> {
        let date = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        if now > self.last {
            return Err(Problem::Expired(date(self.last)));
        }
        if now + CLOCK_SKEW_SECONDS < self.first {
            return Err(Problem::NotYetValid(date(self.first)));
        }
        Ok(())
    }
}

fn chain_from(leaf: &X509Certificate<'_>, all: &[X509Certificate<'_>]) -> Vec<Vec<u8>> {
    let mut chain = vec![leaf];
    let mut last = leaf;
    // No subject is used twice, so the chain ends at a root and cannot loop.
    while let Some(issuer) = all.iter().find(|other| other.subject() == last.issuer())
        && !chain.iter().any(|link| link.subject() == issuer.subject())
    {
        chain.push(issuer);
        last = issuer;
    }
    chain.iter().map(|link| link.as_raw().to_vec()).collect()
}

fn unix_seconds(time: SystemTime) -> i64 {
    Timestamp::try_from(time).map_or(0, Timestamp::as_second)
}

fn random_guid() -> Result<String, Problem> {
    let mut bytes = [0; 16];
    rand::fill(&mut bytes).map_err(|_| Problem::CannotSign)?;
    Ok(uuid::Builder::from_random_bytes(bytes)
        .into_uuid()
        .to_string())
}

#[cfg(test)]
#[path = "certificate_tests.rs"]
mod tests;
