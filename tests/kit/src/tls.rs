//! A throwaway certificate authority, made anew by each test process.

use std::sync::{Arc, LazyLock};

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

/// Every certificate has this name. It does not resolve, so only the mock proxy can reach it.
pub const MOCK_HOST: &str = "login.mock.test";

static AUTHORITY: LazyLock<CertifiedIssuer<'static, KeyPair>> = LazyLock::new(|| {
    let mut params = params("azbroker test CA", Vec::new());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    // Wine now and then rejects a good ECDSA signature.
    let algorithm = if cfg!(windows) {
        &rcgen::PKCS_RSA_SHA256
    } else {
        &rcgen::PKCS_ECDSA_P256_SHA256
    };
    CertifiedIssuer::self_signed(params, KeyPair::generate_for(algorithm).unwrap()).unwrap()
});

pub fn ca_pem() -> String {
    AUTHORITY.pem()
}

fn params(subject: &str, names: Vec<String>) -> CertificateParams {
    let today = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date();
    let day = |offset: i32| {
        let date = today + offset.days();
        rcgen::date_time_ymd(date.year().into(), date.month() as u8, date.day() as u8)
    };
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, subject);
    // macOS refuses certificates that last for years.
    (params.not_before, params.not_after) = (day(-1), day(30));
    params
}

pub(super) fn server_config(more_names: &[String]) -> Arc<ServerConfig> {
    let names = ["127.0.0.1", "localhost", MOCK_HOST].map(String::from);
    let mut params = params("azbroker mock", [&names, more_names].concat());
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python's strict checks ask for this.
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate().unwrap();
    let certificate = params.signed_by(&key, &AUTHORITY).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into());
    Arc::new(config.unwrap())
}
