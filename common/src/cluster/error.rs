//! How a call to the API server can fail, and how long to wait before the next.

use std::{fmt, time::Duration};

use derive_more::Display;
use serde::{Deserialize, de::IgnoredAny};

use crate::values::text;

/// A server that asks for more is asked again after this long.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);

/// A failure, by what the caller should do about it.
#[derive(Clone, Debug, Display, PartialEq)]
pub enum Error {
    /// A guard failed: the object is not, or no longer, as the caller saw it.
    Stale(String),
    /// Another replica leads.
    #[display("another replica leads")]
    Standby,
    /// The API server understood, and said no.
    Refused(String),
    /// The API server asks not to be called again for so long.
    #[display("{_0}")]
    Busy(String, Duration),
    /// No answer, or a passing failure. A write may have landed all the same.
    Failed(String),
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// For how long the API server has asked to be left alone.
    pub(crate) fn retry_after(&self) -> Duration {
        if let Self::Busy(_, pause) = self { *pause } else { Duration::ZERO }
    }
}

/// A failure as the API server reports it, in a `Status`. The code is 0 if it did not answer.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Failure {
    pub code: u16,
    pub message: String,
    details: Details,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    causes: Vec<IgnoredAny>,
    retry_after_seconds: u64,
}

impl Failure {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), details: Details::default() }
    }

    pub fn unreachable(error: impl Into<anyhow::Error>) -> Self {
        Self::new(0, format!("cannot reach the API server: {:#}", error.into()))
    }

    pub fn timed_out() -> Self {
        Self::new(0, "the API server did not answer in time")
    }

    pub fn garbled(cause: impl fmt::Display) -> Self {
        Self::new(0, format!("cannot read the API server's answer: {cause}"))
    }

    /// A proxy, or the API server's flow control, answers with plain text and a `Retry-After` header alone.
    pub fn from_response(code: u16, retry_after: Option<u64>, body: &str) -> Self {
        let mut failure = serde_json::from_str(body).unwrap_or_else(|_| Self::new(code, format!("{code} {body}")));
        failure.code = code;
        failure.message = text::shorten(failure.message.trim(), 2048);
        failure.details.retry_after_seconds = retry_after.unwrap_or(failure.details.retry_after_seconds);
        failure
    }

    pub fn retry_after(&self) -> Duration {
        Duration::from_secs(self.details.retry_after_seconds).min(LONGEST_RETRY_AFTER)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let pause = failure.retry_after();
        let Failure { code, message, details } = failure;
        // An admission webhook or policy may refuse with any status code, even 409, which would pass for a conflict
        // and be retried in silence. The API server always puts these words in such a message.
        let is_denied = message.contains("denied the request") || message.contains("denied request");
        match code {
            _ if is_denied => Self::Refused(message),
            404 | 409 => Self::Stale(message),
            // A failed `test` in a JSON patch is a 422 without causes. A failed validation is a 422 that lists them.
            422 if details.causes.is_empty() => Self::Stale(message),
            400 | 403 | 413 | 422 => Self::Refused(message),
            _ if !pause.is_zero() => Self::Busy(message, pause),
            _ => Self::Failed(message),
        }
    }
}

/// Pauses that double from `first` up to `longest`, with jitter so that replicas drift apart.
pub(crate) fn backoff(failures: u32, first: Duration, longest: Duration) -> Duration {
    (first * 2_u32.pow(failures.min(20))).min(longest).mul_f64(0.75 + fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_is_sorted_by_what_to_do_about_it() {
        let denied = "admission webhook \"a\" denied the request";
        let status = |message: &str, details| serde_json::json!({"message": message, "details": details}).to_string();
        let plain = |message| status(message, serde_json::json!({}));
        for (code, retry_after, body, expected) in [
            (409, None, plain("m"), Error::Stale("m".into())),
            (422, None, plain("m"), Error::Stale("m".into())),
            (422, None, status("m", serde_json::json!({"causes": [{}]})), Error::Refused("m".into())),
            (409, None, plain(denied), Error::Refused(denied.into())),
            (500, None, plain(denied), Error::Refused(denied.into())),
            (500, None, plain("m"), Error::Failed("m".into())),
            (429, Some(3), "later\n".into(), Error::Busy("429 later".into(), Duration::from_secs(3))),
            (503, Some(86_400), plain("m"), Error::Busy("m".into(), LONGEST_RETRY_AFTER)),
        ] {
            assert_eq!(Error::from(Failure::from_response(code, retry_after, &body)), expected, "{code} {body}");
        }
    }
}
