//! Which of the helpers in git's configuration a request concerns.

use percent_encoding::percent_decode_str;

use super::{COMMAND, HOST, Request, SECTIONS};
use crate::env::Env;
use crate::model::Failure;
use crate::setup::run_program;

#[derive(Default)]
pub(super) struct Helpers {
    /// Those that git will run, and hand a credential to once it has worked.
    in_force: Vec<String>,
    /// Those that the user has given this one organisation, project or user. They answer in our place.
    pub of_organisation: Vec<String>,
    /// What `useHttpPath` would be without our entries.
    pub users_path_setting: String,
}

/// How much of a request's host an entry applies to.
#[derive(PartialEq)]
enum Reach {
    EveryOrganisation,
    ThisOrganisation,
    /// It is for some path, and git has not said which one the request has.
    Unknown,
    Elsewhere,
}

impl Helpers {
    pub(super) async fn for_request(request: &Request, env: &Env) -> Result<Self, Failure> {
        let pattern = r"^credential\.(.*\.)?(helper|usehttppath)$";
        let listed =
            run_program("git", &["config", "--null", "--get-regexp", pattern], env).await?;
        Ok(Self::among(
            &String::from_utf8_lossy(&listed.stdout),
            request,
        ))
    }

    fn among(listed: &str, request: &Request) -> Self {
        let (mut found, mut is_set_up) = (Self::default(), false);
        found.users_path_setting = "false".into();
        for entry in listed.split_terminator('\0') {
            // A key with no value is a switch that is on.
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let key = key.strip_prefix("credential.").unwrap_or(key);
            let (url, name) = key.rsplit_once('.').unwrap_or(("", key));
            let (reach, is_our_section) = (reach_of(url, request), SECTIONS.contains(&url));
            match (reach, name, value) {
                (Reach::Elsewhere, _, _) | (Reach::Unknown, "helper", "") => {}
                (_, "usehttppath", _) if is_our_section => {}
                (_, "usehttppath", _) => found.users_path_setting = value.into(),
                // An empty value drops the helpers before it.
                (reach, _, "") => {
                    found.in_force.clear();
                    is_set_up = false;
                    if reach == Reach::ThisOrganisation {
                        found.of_organisation.clear();
                    }
                }
                (reach, _, helper) => {
                    found.in_force.push(helper.into());
                    is_set_up |= is_our_section && helper.contains(COMMAND);
                    if reach == Reach::ThisOrganisation {
                        found.of_organisation.push(helper.into());
                    }
                }
            }
        }
        // Otherwise git has run us as one of those, or we have had it do so.
        if !is_set_up {
            found.of_organisation.clear();
        }
        found
    }

    /// Most helpers keep whatever credential has worked.
    pub(super) fn would_store_our_token(&self) -> bool {
        let is_ours = |helper: &String| helper.contains(COMMAND);
        let gives_token =
            self.of_organisation.is_empty() || self.of_organisation.iter().any(is_ours);
        gives_token && !self.in_force.iter().all(is_ours)
    }
}

/// `url` is a section's pattern, which may lack any part.
fn reach_of(url: &str, request: &Request) -> Reach {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let (place, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, host) = match place.rsplit_once('@') {
        Some((user, host)) => (Some(percent_decode_str(user).decode_utf8_lossy()), host),
        None => (None, place),
    };
    let (host, path) = (
        host.to_ascii_lowercase(),
        percent_decode_str(path).decode_utf8_lossy(),
    );
    let (host, path) = (host.trim_end_matches(":443"), path.trim_end_matches('/'));

    let (labels, ours) = (
        Vec::from_iter(host.split('.')),
        Vec::from_iter(request.host.split('.')),
    );
    let is_our_host = host.is_empty()
        || (labels.len() == ours.len()
            && labels
                .iter()
                .zip(&ours)
                .all(|(label, ours)| *label == "*" || label == ours));
    let is_our_user = user.is_none() || user.as_deref() == request.user.as_deref();
    if !(scheme.eq_ignore_ascii_case("https") && is_our_host && is_our_user) {
        return Reach::Elsewhere;
    }
    // The older hosts have the organisation in their names.
    let names_organisation = host == request.host && host != HOST;
    match &request.path {
        _ if path.is_empty() && user.is_none() && !names_organisation => Reach::EveryOrganisation,
        _ if path.is_empty() => Reach::ThisOrganisation,
        None => Reach::Unknown,
        Some(ours) if format!("{ours}/").starts_with(&format!("{path}/")) => {
            Reach::ThisOrganisation
        }
        Some(_) => Reach::Elsewhere,
    }
}
