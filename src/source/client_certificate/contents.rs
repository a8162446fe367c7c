//! Gets the keys and certificates out of a file, in whichever form it comes.

use aws_lc_rs::error::KeyRejected;
use aws_lc_rs::signature::RsaKeyPair;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as PfxError;
use pkcs8::der::asn1::AnyRef;
use pkcs8::der::{Decode, Reader, SliceReader};
use pkcs8::pkcs5::pbes2::Kdf;
use pkcs8::{EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef};

use super::problem::Problem;
use crate::os::text::Text;

const RSA_ENCRYPTION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const PEM_BEGIN: &str = "-----BEGIN ";

/// A file sets its own iteration count, so we bound it. The PFX reader has the same limit.
const ITERATION_LIMIT: u32 = 1_000_000;
/// This bounds the product of scrypt's three costs. It allows 64 MiB, which is four times OpenSSL's default.
const SCRYPT_LIMIT: u64 = 1 << 19;

#[derive(Default)]
pub(crate) struct Contents {
    pub keys: Vec<RsaKeyPair>,
    /// Why a key was left out. It matters only if there is no other.
    pub unusable_key: Option<Problem>,
    pub certificates: Vec<Vec<u8>>,
}

impl Contents {
    /// `password` is empty if there is none.
    pub(crate) fn read(bytes: Vec<u8>, password: &str) -> Result<Self, Problem> {
        Self::from_file(&bytes, password).unwrap_or_else(|| {
            decode_base64(&Text::decode(&bytes).content)
                .and_then(|bytes| Self::from_file(&bytes, password))
                .unwrap_or(Err(Problem::Unrecognised))
        })
    }

    /// Gives `None` if the bytes are neither DER nor PEM.
    fn from_file(bytes: &[u8], password: &str) -> Option<Result<Self, Problem>> {
        // These bytes start a long ASN.1 sequence. No text starts with them.
        if let [0x30, 0x80..=0x84, ..] = bytes {
            return Some(Self::from_der(bytes, password));
        }
        // Only the blocks matter, so the text around them need not be intact.
        let text = Text::decode(bytes).content;
        (text.contains(PEM_BEGIN)).then(|| Self::from_pem(&text, password))
    }

    fn from_der(bytes: &[u8], password: &str) -> Result<Self, Problem> {
        // Whatever follows the value, such as a newline that a shell added, is dropped.
        let der = SliceReader::new(bytes)
            .and_then(|mut reader| reader.tlv_bytes())
            .map_err(|_| Problem::UnreadablePfx)?;
        if x509_parser::parse_x509_certificate(der).is_ok() {
            return Err(Problem::NoKey);
        }
        if PrivateKeyInfoRef::from_der(der).is_ok() || RsaKeyPair::from_der(der).is_ok() {
            return Err(Problem::NoCertificate);
        }

        let archive = match Pkcs12Archive::from_pkcs12(der, password) {
            // Key Vault drops the password when it exports a certificate.
            Err(PfxError::MacError(_)) if !password.is_empty() => {
                Pkcs12Archive::from_pkcs12(der, "").map_err(|_| Problem::WrongPassword)?
            }
            Err(PfxError::MacError(_) | PfxError::UnpadError | PfxError::Pkcs5Error(_)) => {
                return Err(password_problem(password));
            }
            Err(PfxError::InvalidParameters) => return Err(Problem::TooCostly),
            archive => archive.map_err(|_| Problem::UnreadablePfx)?,
        };
        let mut contents = Self::default();
        for bag in archive.keys {
            contents.add_key(pkcs8_key(bag.key.as_der()));
        }
        for bag in archive.certs {
            contents.certificates.push(bag.cert.as_der().to_vec());
        }
        Ok(contents)
    }

    /// Line ends play no part, since variables and secret stores mangle them.
    fn from_pem(text: &str, password: &str) -> Result<Self, Problem> {
        let mut contents = Self::default();
        for block in text.split(PEM_BEGIN).skip(1) {
            let (label, rest) = block.split_once("-----").ok_or(Problem::Damaged)?;
            let (body, _) = rest.split_once("-----END ").ok_or(Problem::Damaged)?;
            let der = || decode_base64(body).ok_or(Problem::Damaged);
            match label {
                "CERTIFICATE" => contents.certificates.push(der()?),
                "PRIVATE KEY" => contents.add_key(pkcs8_key(&der()?)),
                "ENCRYPTED PRIVATE KEY" => contents.add_key(decrypt_key(&der()?, password)),
                "RSA PRIVATE KEY" if body.contains("ENCRYPTED") => {
                    contents.add_key(Err(Problem::UnsupportedEncryption));
                }
                "RSA PRIVATE KEY" => {
                    contents.add_key(RsaKeyPair::from_der(&der()?).map_err(rejection));
                }
                "EC PRIVATE KEY" | "DSA PRIVATE KEY" => contents.add_key(Err(Problem::NotRsa)),
                _ => {}
            }
        }
        Ok(contents)
    }

    fn add_key(&mut self, key: Result<RsaKeyPair, Problem>) {
        match key {
            Ok(key) => self.keys.push(key),
            Err(problem) => self.unusable_key = Some(problem),
        }
    }
}

/// Takes any wrapping, line ends left escaped as in JSON, and missing padding.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    let mut text = text.replace("\\r", "").replace("\\n", "");
    text.retain(|c| !c.is_whitespace());
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

fn pkcs8_key(der: &[u8]) -> Result<RsaKeyPair, Problem> {
    let info = PrivateKeyInfoRef::from_der(der).map_err(|_| Problem::Damaged)?;
    if info.algorithm.oid != RSA_ENCRYPTION {
        return Err(Problem::NotRsa);
    }
    // Only the bare key is read, since Windows puts attributes beside it.
    RsaKeyPair::from_der(info.private_key.as_bytes()).map_err(rejection)
}

fn decrypt_key(der: &[u8], password: &str) -> Result<RsaKeyPair, Problem> {
    AnyRef::from_der(der).map_err(|_| Problem::Damaged)?;
    let encrypted =
        EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| Problem::UnsupportedEncryption)?;
    let scheme = encrypted
        .encryption_algorithm
        .pbes2()
        .ok_or(Problem::UnsupportedEncryption)?;
    if !is_quick(&scheme.kdf) {
        return Err(Problem::TooCostly);
    }
    let key = (encrypted.decrypt(password)).map_err(|_| password_problem(password))?;
    pkcs8_key(key.as_bytes())
}

fn is_quick(derivation: &Kdf) -> bool {
    match derivation {
        Kdf::Pbkdf2(costs) => costs.iteration_count <= ITERATION_LIMIT,
        Kdf::Scrypt(costs) => {
            let width = u64::from(costs.block_size) * u64::from(costs.parallelization);
            costs.cost_parameter.saturating_mul(width) <= SCRYPT_LIMIT
        }
        _ => false,
    }
}

fn password_problem(password: &str) -> Problem {
    match password {
        "" => Problem::MissingPassword,
        _ => Problem::WrongPassword,
    }
}

fn rejection(rejected: KeyRejected) -> Problem {
    match rejected.description_() {
        "TooSmall" | "TooLarge" => Problem::KeySize,
        _ => Problem::Damaged,
    }
}
