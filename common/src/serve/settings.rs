//! Settings: `PVKIT_*` environment variables, overridden by flags of the same name.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, Command, Parser, ValueEnum, error::ErrorKind, parser::ValueSource};

use crate::values::text;

const PREFIX: &str = "PVKIT_";

/// The last lines of every service's `--help`.
pub const HELP: &str = "Each flag is also an environment variable: --log-level is PVKIT_LOG_LEVEL. The flag wins.";

#[derive(Args, Clone, Debug)]
pub struct Common {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, then the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Where the Lease and the certificate Secret are [default: the pod's or context's, else SERVICE-system]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081", value_parser = address)]
    pub health_probe_bind_address: Address,
    /// Where /metrics is served; 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = address)]
    pub metrics_bind_address: Address,
    /// The form of log lines
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: Format,
    /// The least severe level that is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    /// How long one API call may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    pub api_timeout: Duration,
    /// How many API calls may be in flight, not counting watches and the Lease
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    pub api_concurrency: u16,
    /// How long the API server keeps an Event; a Warning whose cause lasts is renewed after a third of that
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = event_ttl)]
    pub event_ttl: Duration,
}

#[derive(Args, Clone, Debug)]
pub struct Election {
    /// Write only while holding a Lease, so that replicas take turns
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, default_value = "false")]
    #[arg(default_missing_value = "true", value_parser = boolean)]
    pub leader_elect: bool,
    /// How long a Lease lasts without renewal
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = period)]
    pub leader_elect_lease_duration: Duration,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Off,
    /// An empty host means every interface.
    On {
        host: String,
        port: u16,
    },
}

fn address(value: &str) -> Result<Address, &'static str> {
    const EXPECTED: &str = "expected HOST:PORT, :PORT or 0";
    if value == "0" {
        return Ok(Address::Off);
    }
    let (host, port) = value.rsplit_once(':').ok_or(EXPECTED)?;
    Ok(Address::On { host: host.trim_matches(['[', ']']).to_owned(), port: port.parse().map_err(|_| EXPECTED)? })
}

fn boolean(value: &str) -> Result<bool, &'static str> {
    text::boolean(value).ok_or("expected true or false")
}

pub(crate) fn namespace(value: &str) -> Result<String, &'static str> {
    text::is_dns_label(value).then(|| value.to_owned()).ok_or("expected the name of a namespace")
}

/// A duration short enough to add to any clock.
pub(crate) fn delay(value: &str) -> Result<Duration, &'static str> {
    let duration = text::duration(value).ok_or("expected a duration such as 500ms, 10s or 30d")?;
    (duration <= Duration::from_hours(24 * 3650)).then_some(duration).ok_or("expected at most 3650d")
}

pub fn period(value: &str) -> Result<Duration, &'static str> {
    Some(delay(value)?).filter(|duration| !duration.is_zero()).ok_or("expected more than zero")
}

/// An Event's times have whole seconds, so a renewal within the same second would change nothing.
fn event_ttl(value: &str) -> Result<Duration, &'static str> {
    Some(delay(value)?).filter(|ttl| ttl.as_secs() >= 3).ok_or("expected at least 3s")
}

/// The variable that stands for a flag: `PVKIT_LOG_LEVEL` for `log-level`.
pub(crate) fn variable(flag: &str) -> String {
    format!("{PREFIX}{}", flag.replace('-', "_").to_uppercase())
}

/// Reads the process's settings, or ends it with a message that names the wrong one.
pub fn load<T: Parser>() -> T {
    let variables = std::env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value)));
    parse(std::env::args_os().collect(), variables).unwrap_or_else(|error| error.exit())
}

/// A line for each of `variables` that looks like a setting of `command` and is none.
pub(crate) fn unknown_variables(command: &Command, variables: impl Iterator<Item = OsString>) -> Vec<String> {
    let known: Vec<_> = command.get_arguments().map(|argument| argument.get_id().as_str().to_uppercase()).collect();
    let complain = |variable: String| {
        let name = variable.to_uppercase().strip_prefix(PREFIX)?.to_owned();
        if variable.starts_with(PREFIX) && known.contains(&name) {
            return None;
        }
        let likeness = |other: &&String| strsim::jaro_winkler(&name, other);
        let nearest = known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))?;
        Some(format!("the variable {variable} is no setting, and is ignored: the nearest is {PREFIX}{nearest}"))
    };
    variables.map(|variable| lossy(&variable)).filter_map(complain).collect()
}

fn lossy(text: &OsString) -> String {
    text.to_string_lossy().into_owned()
}

fn parse<T: Parser>(
    mut words: Vec<OsString>,
    variables: impl Iterator<Item = (String, String)>,
) -> clap::error::Result<T> {
    let command = T::command().args_override_self(true);
    let given = command.clone().try_get_matches_from(&words)?;
    let (chosen, chosen_given) = match given.subcommand() {
        Some((name, given)) => (command.find_subcommand(name).unwrap_or(&command), given),
        None => (&command, &given),
    };
    // Only a long-running service, known here by its `--log-level`, reads `PVKIT_*`. `fix` and `wait` run in a
    // tenant's pod, where the tenant chooses the environment.
    if !chosen.get_arguments().any(|argument| argument.get_id() == "log_level") {
        return T::from_arg_matches(&given);
    }
    let invalid = |message: String| clap::Error::raw(ErrorKind::InvalidValue, message + "\n");
    let variables: BTreeMap<String, String> =
        envy::prefixed(PREFIX).from_iter(variables).map_err(|error| invalid(error.to_string()))?;
    for argument in chosen.get_arguments() {
        let id = argument.get_id().as_str();
        let (Some(flag), Some(value)) = (argument.get_long(), variables.get(id)) else { continue };
        // Templates leave a variable empty to mean "not set".
        if value.is_empty() || chosen_given.value_source(id) == Some(ValueSource::CommandLine) {
            continue;
        }
        // One at a time, so that an error can name the variable and not only the flag.
        words.push(format!("--{flag}={value}").into());
        if let Err(error) = command.clone().try_get_matches_from(&words) {
            let cause = error.to_string();
            return Err(invalid(format!("{}: {}", variable(flag), cause.trim_start_matches("error: "))));
        }
    }
    T::from_arg_matches(&command.try_get_matches_from(words)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Parser)]
    struct Settings {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        election: Election,
    }

    fn read(flags: &[&str], variables: &[(&str, &str)]) -> Result<Settings, String> {
        let words = ["service"].iter().chain(flags).map(OsString::from).collect();
        let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        parse(words, variables).map_err(|error| error.to_string())
    }

    #[test]
    fn a_flag_beats_its_variable_which_beats_the_default() {
        let variables = [("PVKIT_API_TIMEOUT", "3s"), ("PVKIT_API_CONCURRENCY", "many"), ("PVKIT_LOG_LEVEL", "")];
        let settings = read(&["--api-concurrency=2", "--leader-elect"], &variables).unwrap();
        assert_eq!(settings.common.api_timeout, Duration::from_secs(3));
        assert_eq!(settings.common.api_concurrency, 2);
        assert_eq!(settings.common.log_level, tracing::Level::INFO);
        assert!(settings.election.leader_elect);
        assert!(!read(&["--leader-elect=false"], &[("PVKIT_LEADER_ELECT", "true")]).unwrap().election.leader_elect);
    }

    #[test]
    fn a_wrong_value_names_its_setting() {
        let error = read(&[], &[("PVKIT_METRICS_BIND_ADDRESS", "8080")]).unwrap_err();
        assert!(error.contains("PVKIT_METRICS_BIND_ADDRESS") && error.contains("HOST:PORT"), "{error}");
        let error = read(&["--api-timeout=0s"], &[]).unwrap_err();
        assert!(error.contains("--api-timeout") && error.contains("more than zero"), "{error}");
    }

    #[test]
    fn a_mistyped_variable_is_named_with_the_nearest_setting() {
        let command = <Settings as clap::CommandFactory>::command();
        let lines = |variable: &str| unknown_variables(&command, [variable.into()].into_iter()).concat();
        for (variable, nearest) in [
            ("PVKIT_LOGLEVEL", "PVKIT_LOG_LEVEL"),
            ("PVKIT_LEADER_ELECTION", "PVKIT_LEADER_ELECT"),
            ("PVKIT_API-TIMEOUT", "PVKIT_API_TIMEOUT"),
            ("pvkit_namespace", "PVKIT_NAMESPACE"),
        ] {
            assert!(lines(variable).contains(variable) && lines(variable).ends_with(nearest), "{}", lines(variable));
        }
        assert_eq!([lines("PVKIT_LOG_LEVEL"), lines("PVKIT_log_level"), lines("HOME")], ["", "", ""]);
    }

    #[test]
    fn addresses_are_read_as_go_reads_them() {
        let on = |host: &str, port| Ok(Address::On { host: host.into(), port });
        assert_eq!(address(":8081"), on("", 8081));
        assert_eq!(address("[::1]:1"), on("::1", 1));
        assert_eq!(address("0"), Ok(Address::Off));
    }
}
