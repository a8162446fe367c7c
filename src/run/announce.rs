//! The line that says who a run is. It is shown whatever the log's level.

use super::helper::StartReport;
use crate::config::{ALWAYS_LOGGED, LogFormat};
use crate::log;
use crate::model::{Id, one_line};

pub(super) fn announce(report: &StartReport, format: LogFormat) {
    let account = report.account.as_ref();
    let mut wordings = wordings(report);
    match format {
        LogFormat::Text => {
            let shortest = wordings.pop().unwrap_or_default();
            let fitting = wordings.into_iter().find(|news| log::fits_lines(news, 2));
            log::finish();
            log::tell(fitting.unwrap_or(shortest));
        }
        LogFormat::Json => tracing::info!(
            target: ALWAYS_LOGGED,
            run = %report.run,
            source = account.map(|account| account.source.as_str()),
            tenant_id = account.and_then(|account| account.principal.tenant_id.as_ref()).map(Id::as_str),
            subscription_id = account.and_then(|account| account.subscription_id.as_ref()).map(Id::as_str),
            "{}", wordings[0]
        ),
    }
}

/// Each is shorter than the one before. The last fits two lines of 80 columns even in wide characters.
fn wordings(report: &StartReport) -> Vec<String> {
    let outer = (report.outer_url.as_ref()).map(|url| format!(", from the broker at {url}"));
    let Some(account) = &report.account else {
        return vec![format!(
            "running with no source found yet{}",
            outer.unwrap_or_default()
        )];
    };
    let (workplace, who) = (account.workplace(), account.who());
    let line = |limit: usize| {
        let lead = workplace
            .as_ref()
            .map(|place| one_line(place, limit) + ": ");
        format!(
            "{}running as {}",
            lead.unwrap_or_default(),
            one_line(&who, limit)
        )
    };
    let (whole, source) = (line(usize::MAX), &account.source);
    vec![
        format!("{whole}, through {source}{}", outer.unwrap_or_default()),
        format!("{whole}, through {source}"),
        whole,
        line(55),
        line(26),
    ]
}
