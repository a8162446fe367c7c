//! When to ask for a new token. Each function gives the remaining life below which to do so.

use std::time::Duration;

/// With less than this left, azurerm asks again before every API call.
const CLIENTS_FLOOR: Duration = Duration::from_secs(20 * 60);
const USUAL: Duration = Duration::from_secs(25 * 60);
/// `az` and IMDS hand out one token until five minutes are left.
const SOURCES_RENEW: Duration = Duration::from_secs(290);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(crate) fn when_new(life: Duration) -> Duration {
    if life > CLIENTS_FLOOR + Duration::from_secs(60) {
        USUAL.min((life + CLIENTS_FLOOR) / 2)
    } else {
        life / 2
    }
}

pub(crate) fn after_same_token(remaining: Duration) -> Duration {
    if remaining > SOURCES_RENEW {
        SOURCES_RENEW
    } else {
        remaining / 2
    }
}

pub(crate) fn after_failure(remaining: Duration, asked_to_wait: Duration) -> Duration {
    remaining.saturating_sub(PAUSE_AFTER_FAILURE.min(remaining / 2).max(asked_to_wait))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minutes(count: u64) -> Duration {
        Duration::from_secs(count * 60)
    }

    #[test]
    fn a_token_is_renewed_before_clients_start_to_poll_but_not_at_once() {
        for life in [22, 25, 30, 60, 90, 1440].map(minutes) {
            assert!(
                when_new(life) > minutes(20) && when_new(life) <= life - minutes(1),
                "{life:?}"
            );
        }
        assert_eq!(when_new(minutes(10)), minutes(5));
    }

    #[test]
    fn a_source_that_repeats_itself_is_left_alone_until_it_can_do_better() {
        assert_eq!(after_same_token(minutes(24)), Duration::from_secs(290));
        assert_eq!(after_same_token(minutes(4)), minutes(2));
    }

    #[test]
    fn a_failing_source_gets_a_pause_and_at_least_the_one_it_asks_for() {
        assert_eq!(
            after_failure(minutes(24), Duration::ZERO),
            minutes(24) - Duration::from_secs(30)
        );
        assert_eq!(after_failure(minutes(24), minutes(2)), minutes(22));
    }
}
