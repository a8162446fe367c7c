use std::time::{Duration, UNIX_EPOCH};

use aws_lc_rs::signature::{RSA_PSS_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::Value;
use x509_parser::pem::Pem;

use super::*;

const PASSWORD: Option<&str> = Some("pfx-password");
const TOKEN_URL: &str = "https://login.mock.test/tenant/oauth2/v2.0/token";
const NOW: u64 = 1_800_000_000;
const START_OF_2020: u64 = 1_577_836_800;

fn at(second: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(second)
}

/// The fixtures with these names, one after the other.
fn file(names: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/certificates");
    let read = |name| std::fs::read(format!("{folder}/{name}")).unwrap();
    names.split(' ').flat_map(read).collect()
}

fn text(names: &str) -> String {
    String::from_utf8(file(names)).unwrap()
}

fn blocks(names: &str) -> Vec<Vec<u8>> {
    let pem = file(names);
    let blocks = Pem::iter_from_buffer(&pem).map(|block| block.unwrap().contents);
    blocks.collect()
}

fn parse(bytes: impl Into<Vec<u8>>, password: Option<&str>) -> Result<Certificate, Failure> {
    Certificate::parse(bytes.into(), password.map(Secret::new).as_ref(), at(NOW))
}

/// Checks an assertion against client.crt as Entra would, and returns its header and claims.
#[track_caller]
fn verify(certificate: &Certificate, send_chain: bool) -> [Value; 2] {
    let assertion = certificate.assertion("app", TOKEN_URL, send_chain, at(NOW));
    let assertion = assertion.unwrap();
    let (signed, signature) = assertion.expose().rsplit_once('.').unwrap();
    let decode = |part| URL_SAFE_NO_PAD.decode(part).unwrap();

    let der = &blocks("client.crt")[0];
    let (_, registered) = x509_parser::parse_x509_certificate(der).unwrap();
    UnparsedPublicKey::new(&RSA_PSS_2048_8192_SHA256, registered.public_key().raw)
        .verify(signed.as_bytes(), &decode(signature))
        .unwrap();

    let parts = <[_; 2]>::from(signed.split_once('.').unwrap());
    let parts = parts.map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
    let thumbprint = URL_SAFE_NO_PAD.encode(digest(&SHA256, der));
    assert_eq!(parts[0]["x5t#S256"], thumbprint);
    parts
}

#[track_caller]
fn assert_signs(bytes: impl Into<Vec<u8>>, password: Option<&str>) {
    verify(&parse(bytes, password).unwrap(), false);
}

#[track_caller]
fn assert_refused<T: fmt::Debug>(outcome: Result<T, Failure>, problem: Problem) {
    assert_eq!(outcome.unwrap_err().cause(), problem.to_string());
}

#[test]
fn an_assertion_has_the_fields_that_entra_asks_for() {
    let certificate = parse(file("client.pem"), None).unwrap();
    let [header, claims] = verify(&certificate, false);
    assert_eq!(
        header,
        json!({ "alg": "PS256", "typ": "JWT", "x5t#S256": header["x5t#S256"] })
    );
    let expected = json!({
        "aud": TOKEN_URL, "iss": "app", "sub": "app", "jti": claims["jti"],
        "iat": NOW, "nbf": NOW, "exp": NOW + 600,
    });
    assert_eq!(claims, expected);
    assert_ne!(claims["jti"], verify(&certificate, false)[1]["jti"]);
}

#[test]
fn every_form_signs_plain_or_in_base64() {
    for (names, password) in [
        ("client.pem", None),
        ("client.pem", PASSWORD),
        ("issuers.crt client.crt pkcs1.key", None),
        ("encrypted.key client.crt", PASSWORD),
        ("client.crt encrypted-3des.key", PASSWORD),
        ("ec.pem expired.pem client.crt expired.pem", None),
        ("modern.pfx", PASSWORD),
        ("legacy.pfx", PASSWORD),
        ("chain.pfx", PASSWORD),
        ("empty-password.pfx", None),
        ("empty-password.pfx", Some("")),
        ("empty-password.pfx", PASSWORD),
    ] {
        println!("{names}");
        assert_signs(file(names), password);
        assert_signs(STANDARD.encode(file(names)), password);
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let base64 = STANDARD.encode(file("modern.pfx"));
    let lines: Vec<_> = base64.as_bytes().chunks(76).collect();
    let wrapped = String::from_utf8(lines.join(&b'\n')).unwrap() + "\n";
    for clean in [text("client.pem"), wrapped] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_signs(utf16, PASSWORD);
        assert_signs(windows, PASSWORD);
        assert_signs(clean.replace('\n', " "), PASSWORD);
        assert_signs(clean.replace('\n', "\\n"), PASSWORD);
    }
    let latin1 = b"Bag Attributes\n    friendlyName: caf\xE9\n".to_vec();
    assert_signs([latin1, file("client.pem"), b"end".to_vec()].concat(), None);
    assert_signs([file("modern.pfx"), b"\r\n".to_vec()].concat(), PASSWORD);
}

#[test]
fn the_chain_goes_leaf_first_and_without_strangers() {
    let chain = blocks("client.crt issuers.crt");
    let expected: Value = chain.iter().map(|der| STANDARD.encode(der)).collect();
    for names in ["chain.pfx", "issuers.crt ec.pem client.pem"] {
        let [header, _] = verify(&parse(file(names), PASSWORD).unwrap(), true);
        assert_eq!(header["x5c"], expected, "{names}");
    }
}

#[test]
fn a_wrong_password_is_told_from_a_missing_one_and_never_shown() {
    for names in ["modern.pfx", "legacy.pfx", "encrypted.key client.crt"] {
        assert_refused(parse(file(names), None), Problem::MissingPassword);
        let wrong = parse(file(names), Some("planted-secret"));
        assert!(!format!("{wrong:?}").contains("planted"));
        assert_refused(wrong, Problem::WrongPassword);
    }
}

#[test]
fn each_mistake_has_its_own_message() {
    let expiry = "2021-01-01T00:00:00Z".parse().unwrap();
    let damaged_key = text("client.pem").replacen("MII", "MIJ", 1);
    for (bytes, problem) in [
        (file("client.crt"), Problem::NoKey),
        (blocks("client.crt").concat(), Problem::NoKey),
        (file("pkcs1.key"), Problem::NoCertificate),
        (blocks("pkcs1.key").concat(), Problem::NoCertificate),
        (file("mismatched.pem"), Problem::Mismatched),
        (file("expired.pem"), Problem::Expired(expiry)),
        (file("ec.pem"), Problem::NotRsa),
        (file("short.pem"), Problem::KeySize),
        (
            file("encrypted-pkcs1.key client.crt"),
            Problem::UnsupportedEncryption,
        ),
        (file("client.pem")[..2000].to_vec(), Problem::Damaged),
        (damaged_key.into(), Problem::Damaged),
        (file("modern.pfx")[..2000].to_vec(), Problem::UnreadablePfx),
        (Vec::new(), Problem::Unrecognised),
        ("/path/to/client.pem".into(), Problem::Unrecognised),
        (STANDARD.encode("a secret").into(), Problem::Unrecognised),
        (vec![0xFF; 100], Problem::Unrecognised),
    ] {
        assert_refused(parse(bytes, PASSWORD), problem);
    }
}

#[test]
fn validity_is_checked_on_reading_and_at_each_use() {
    let read_at = |second| Certificate::parse(file("expired.pem"), None, at(second));
    let start = "2020-01-01T00:00:00Z".parse().unwrap();
    assert_refused(read_at(START_OF_2020 - 3600), Problem::NotYetValid(start));
    let just_early = read_at(START_OF_2020 - 60).unwrap();
    let later = just_early.assertion("app", TOKEN_URL, false, at(NOW));
    assert_eq!(
        later.unwrap_err().cause(),
        "the certificate expired at 2021-01-01T00:00:00Z"
    );
}

#[test]
fn a_key_that_asks_for_endless_work_is_refused() {
    use pkcs8::der::{Decode, Encode};
    use pkcs8::pkcs5::{EncryptionScheme, pbes2::Kdf};

    let der = blocks("encrypted.key").concat();
    let mut key = pkcs8::EncryptedPrivateKeyInfoRef::from_der(&der).unwrap();
    if let EncryptionScheme::Pbes2(scheme) = &mut key.encryption_algorithm
        && let Kdf::Pbkdf2(costs) = &mut scheme.kdf
    {
        costs.iteration_count = u32::MAX;
    }
    let (label, body) = (
        "ENCRYPTED PRIVATE KEY",
        STANDARD.encode(key.to_der().unwrap()),
    );
    let pem = format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    assert_refused(parse(pem, PASSWORD), Problem::TooCostly);
    assert_refused(parse(file("costly.pfx"), PASSWORD), Problem::TooCostly);
}

#[test]
fn a_file_that_is_cut_short_is_refused_wherever_the_cut_falls() {
    for name in ["client.pem", "legacy.pfx"] {
        let whole = file(name);
        // The last line of PEM carries nothing.
        for length in (0..whole.len() - 30).step_by(37) {
            assert!(
                parse(&whole[..length], PASSWORD).is_err(),
                "{name} {length}"
            );
        }
    }
}
