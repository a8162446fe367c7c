//! PostgreSQL's password file, which libpq reads anew for each connection.

use crate::model::{Token, is_unprintable};

/// Checks a host or a user. With `*` for the host, libpq would send the token to any server.
pub(crate) fn field(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.starts_with('#') || text.contains(|c| c == '*' || is_unprintable(c))
    {
        return Err("give one name, exactly as the connection does, and no wildcard");
    }
    Ok(text.into())
}

/// It holds for every port and database of that host.
pub(crate) fn line(host: &str, user: &str, token: &Token) -> String {
    let [host, user, password] = [host, user, token.secret().expose()]
        .map(|text| text.replace('\\', r"\\").replace(':', r"\:"));
    format!("{host}:*:*:{user}:{password}")
}
