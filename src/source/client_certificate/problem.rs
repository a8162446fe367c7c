//! All that can be wrong with a certificate, and what to do about it. No message quotes the file.

use jiff::Timestamp;

use crate::model::{Failure, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the certificate is not PEM, PFX, or base64 of either")]
    Unrecognised,
    #[error("the certificate or its key is damaged or cut short")]
    Damaged,
    #[error(
        "the certificate's PFX is damaged, or uses an encoding or cipher that is not supported"
    )]
    UnreadablePfx,
    #[error("the certificate's private key is encrypted in a way that is not supported")]
    UnsupportedEncryption,
    #[error(
        "the certificate's password is stretched past the limit of 1,000,000 iterations, or 64 MiB for scrypt"
    )]
    TooCostly,
    #[error("the certificate needs a password, and none is set")]
    MissingPassword,
    #[error("the certificate's password is wrong")]
    WrongPassword,
    #[error("the certificate has no private key with it")]
    NoKey,
    #[error("there is a private key but no certificate")]
    NoCertificate,
    #[error("the private key matches no certificate that comes with it")]
    Mismatched,
    #[error("the certificate's key is not an RSA key, the only kind that Entra takes")]
    NotRsa,
    #[error("the certificate's RSA key is not between 2048 and 8192 bits long")]
    KeySize,
    #[error("the certificate expired at {0}")]
    Expired(Timestamp),
    #[error("the certificate is not valid until {0}")]
    NotYetValid(Timestamp),
    #[error("the certificate's key could not sign")]
    CannotSign,
}

impl Problem {
    fn fix(self) -> &'static str {
        match self {
            Self::Unrecognised => "give a PEM or PFX file that holds the certificate and its key",
            Self::Damaged => "copy or export it again, whole",
            Self::UnreadablePfx => {
                "export it again, or convert it with `openssl pkcs12 -legacy -nodes -in FILE.pfx -out FILE.pem`"
            }
            Self::UnsupportedEncryption => {
                "encrypt the key anew with `openssl pkcs8 -topk8 -v2 aes256 -in FILE`, and put what that prints in place of the old key"
            }
            Self::TooCostly => "export it again with the default number of iterations",
            Self::MissingPassword => {
                "set ARM_CLIENT_CERTIFICATE_PASSWORD or AZURE_CLIENT_CERTIFICATE_PASSWORD"
            }
            Self::WrongPassword => {
                "correct ARM_CLIENT_CERTIFICATE_PASSWORD or AZURE_CLIENT_CERTIFICATE_PASSWORD"
            }
            Self::NoKey => "add the key to the PEM file, or export the PFX with its private key",
            Self::NoCertificate => "put the certificate in the same file as its key",
            Self::Mismatched => "pair the key with the certificate that was issued for it",
            Self::NotRsa => "make a certificate with an RSA key and upload it to the application",
            Self::KeySize => {
                "make a certificate with a 2048-bit or 4096-bit key and upload it to the application"
            }
            Self::Expired(_) => "renew it and upload the new one to the application",
            Self::NotYetValid(_) => "check this machine's clock, or use the previous certificate",
            Self::CannotSign => "try again, then replace the certificate",
        }
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        let failure = Self::upstream(problem.to_string(), problem.fix());
        match problem {
            Problem::NotYetValid(_) => failure.because(Reason::ClockSuspect),
            _ => failure,
        }
    }
}
