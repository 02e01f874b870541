//! Reads a database URL as libpq would.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};

use super::error::explain;
use super::tls::Verification;

/// For each host, its handshakes included.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// After this much silence from a host that has gone, its connections are given up.
const SILENCE: Duration = Duration::from_secs(10);

pub(super) struct Address {
    /// Each with the name that logs show. They are tried one by one, since the driver would wait for
    /// ever on a host that takes the connection and then hangs.
    pub(super) hosts: Vec<(String, Config)>,
    pub(super) connect_timeout: Duration,
    pub(super) verification: Verification,
}

impl Address {
    /// No error quotes the URL.
    pub(super) fn parse(url: &str, program: &str) -> Result<Self, String> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("expected postgres://USER:PASSWORD@HOST:PORT/DATABASE".to_owned());
        }
        // The driver would take what follows a stray @ for a host, whose name is logged.
        let credentials = url.rsplit_once('@').and_then(|(before, _)| before.split_once("://"));
        if credentials.is_some_and(|(_, it)| it.contains(['@', '/', '?'])) {
            return Err("in a name or a password, write @ as %40, / as %2F and ? as %3F".to_owned());
        }
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver knows neither `sslrootcert` nor the modes that verify.
        let (mut kept, mut verification) = (Vec::new(), Verification::default());
        for option in query.split('&').filter(|it| !it.is_empty()) {
            match option.split_once('=') {
                Some(("sslrootcert", file)) => {
                    verification.roots =
                        Some(percent_decode_str(file).decode_utf8_lossy().into_owned())
                }
                Some(("sslmode", mode @ ("verify-ca" | "verify-full"))) => {
                    (verification.chain, verification.name) = (true, mode == "verify-full");
                    kept.push("sslmode=require");
                }
                _ => kept.push(option),
            }
        }
        let all: Config =
            format!("{start}?{}", kept.join("&")).parse().map_err(|error| explain(&error))?;
        let hosts: Vec<_> =
            (0..all.get_hosts().len()).map(|place| for_host(&all, place, program)).collect();
        if hosts.is_empty() {
            return Err("it names no host".to_owned());
        }
        let connect_timeout = all.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        Ok(Self { hosts, connect_timeout, verification })
    }
}

fn for_host(all: &Config, place: usize, program: &str) -> (String, Config) {
    let ports = all.get_ports();
    let (mut one, port) =
        (Config::new(), ports.get(place).or(ports.first()).copied().unwrap_or(5432));
    let name = match &all.get_hosts()[place] {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(path) => path.display().to_string(),
    };
    one.host(&name)
        .port(port)
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation());
    one.channel_binding(all.get_channel_binding())
        .target_session_attrs(TargetSessionAttrs::ReadWrite);
    one.application_name(all.get_application_name().unwrap_or(program));
    one.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE).keepalives_interval(SILENCE / 10);
    all.get_hostaddrs().get(place).map(|&address| one.hostaddr(address));
    all.get_user().map(|user| one.user(user));
    all.get_password().map(|password| one.password(password));
    all.get_dbname().map(|database| one.dbname(database));
    all.get_options().map(|options| one.options(options));
    (format!("{name}:{port}"), one)
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    #[test]
    fn hosts_and_the_modes_that_verify_are_read() {
        let url = "postgres://me:a%3Fb%40@one:1,two/db?sslmode=verify-full&sslrootcert=%2Fca.pem";
        let Address { hosts, verification, .. } = Address::parse(url, "").unwrap();
        assert!(hosts.iter().map(|(name, _)| name).eq(["one:1", "two:5432"]));
        assert_eq!(
            (hosts[1].1.get_password(), hosts[1].1.get_ssl_mode()),
            (Some(&b"a?b@"[..]), SslMode::Require)
        );
        assert_eq!((verification.name, verification.roots.as_deref()), (true, Some("/ca.pem")));
    }

    #[test]
    fn no_mistake_shows_the_password() {
        for url in [
            "mysql://me:secret@h/db",
            "postgres://me:se@secret@h/db",
            "postgres://me:secret@h:x/db",
            "postgres://me:secret/db",
            "postgres://h/db?user=me@corp&password=secret",
            "postgres://me:secret@h?what=1",
        ] {
            assert!(
                Address::parse(url, "").is_err_and(|problem| !problem.contains("secret")),
                "{url}"
            );
        }
    }
}
