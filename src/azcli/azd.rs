//! Where the real `azd` keeps its sign-in.

use std::path::PathBuf;

use super::SignInProgram;
use crate::env::Env;
use crate::vars;

pub(crate) const AZD: SignInProgram = SignInProgram {
    name: "azd",
    login: "azd auth login",
    folder_variable: vars::AZD_CONFIG_DIR,
    busy_files: &[],
};

pub(crate) const AZD_SIGN_IN_FILE: &str = "auth.json";

pub(crate) fn azd_folder(env: &Env) -> Option<PathBuf> {
    let named = env.path(vars::AZD_CONFIG_DIR);
    std::path::absolute(named.or_else(|| Some(env.home()?.join(".azd")))?).ok()
}
