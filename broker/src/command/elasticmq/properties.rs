//! Java's `-Dkey=value` arguments, which name ElasticMQ's file and override its keys.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::hocon;
use crate::command::options::Options;

/// How the properties of Java and of its libraries start.
const JAVA: [&str; 17] = [
    "com",
    "config",
    "file",
    "http",
    "https",
    "io",
    "java",
    "javax",
    "jdk",
    "log4j",
    "log4j2",
    "logback",
    "networkaddress",
    "org",
    "scala",
    "sun",
    "user",
];

/// ElasticMQ's defaults, which a substitution may name.
const DEFAULTS: [(&str, &str); 11] = [
    ("aws.accountId", "000000000000"),
    ("aws.region", "elasticmq"),
    ("generate-node-address", "false"),
    ("node-address.context-path", ""),
    ("node-address.host", "localhost"),
    ("node-address.port", "9324"),
    ("node-address.protocol", "http"),
    ("rest-sqs.bind-hostname", "0.0.0.0"),
    ("rest-sqs.bind-port", "9324"),
    ("rest-sqs.enabled", "true"),
    ("rest-sqs.sqs-limits", "strict"),
];

pub(crate) struct Properties {
    /// The file that they name, or else the one that `--config` names.
    pub(crate) file: Option<PathBuf>,
    /// A file that they name is ElasticMQ's, however its name ends.
    pub(crate) has_named_file: bool,
    pub(crate) overrides: BTreeMap<String, String>,
    java: BTreeMap<String, String>,
}

impl Properties {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let mut all = BTreeMap::new();
        for property in &options.properties {
            let (key, value) = property.split_once('=').unwrap_or((property, ""));
            ensure!(!key.is_empty(), "-D needs a key, as in -Dconfig.file=custom.conf");
            all.insert(key.to_owned(), value.to_owned());
        }
        let named = ["config.file", "config.url", "config.resource"].map(|key| all.remove(key));
        let has_named_file = named.iter().any(Option::is_some);
        let file = if has_named_file { file(named, options)? } else { options.config.clone() };
        let forces = all.remove("config.override_with_env_vars");
        if forces.is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            all.extend(forced());
        }

        let is_java = |key: &str| key.split_once('.').is_some_and(|it| JAVA.contains(&it.0));
        let (java, overrides): (BTreeMap<_, _>, _) = all.into_iter().partition(|it| is_java(&it.0));
        // Values are left out, since some are passwords.
        for (flag, arguments) in [
            ("-D", java.keys().collect::<Vec<_>>()),
            ("-X", options.java_options.iter().collect()),
            ("-J", options.launcher_options.iter().collect()),
        ] {
            for key in arguments.iter().filter_map(|it| it.split('=').next()) {
                tracing::warn!("{flag}{key}: ignored, since it is for Java");
            }
        }
        Ok(Self { file, has_named_file, overrides, java })
    }

    /// Where the settings come from, for messages.
    pub(crate) fn origin(&self) -> String {
        match &self.file {
            Some(file) if self.overrides.is_empty() => file.display().to_string(),
            Some(file) => format!("-D and {}", file.display()),
            None => "-D".to_owned(),
        }
    }

    /// What a substitution finds if its name is no key.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let folder = match name {
            "user.home" => env::home_dir(),
            "user.dir" => env::current_dir().ok(),
            "java.io.tmpdir" => Some(env::temp_dir()),
            _ => None,
        };
        (self.java.get(name).cloned())
            .or_else(|| folder?.into_os_string().into_string().ok())
            .or_else(|| DEFAULTS.iter().find(|it| it.0 == name).map(|it| it.1.to_owned()))
            .or_else(|| env::var(name).ok())
    }
}

fn file(named: [Option<String>; 3], options: &Options) -> Result<Option<PathBuf>> {
    // The image sets the variable, and an argument wins over that.
    let variable = env::var_os("SQS_BROKER_CONFIG").map(PathBuf::from);
    match (named, options.config != variable) {
        ([Some(file), None, None], false) => {
            ensure!(!file.is_empty(), "-Dconfig.file needs = and a file's name");
            Ok(Some(file.into()))
        }
        ([None, Some(url), None], false) => {
            hocon::path_of_url(&url).map(Some).context("-Dconfig.url")
        }
        ([None, None, Some(resource)], false) => {
            let is_default = resource.trim_start_matches('/') == "application.conf";
            ensure!(is_default, "-Dconfig.resource: there is no classpath; give -Dconfig.file");
            Ok(None)
        }
        _ => bail!("give only one of --config, -Dconfig.file, -Dconfig.url and -Dconfig.resource"),
    }
}

/// `CONFIG_FORCE_rest__sqs_bind__port` overrides `rest-sqs.bind-port`.
fn forced() -> impl Iterator<Item = (String, String)> {
    env::vars_os().filter_map(|(name, value)| {
        let parts = name.to_str()?.strip_prefix("CONFIG_FORCE_")?.split("___");
        let parts: Vec<_> = parts.map(|part| part.replace("__", "-").replace('_', ".")).collect();
        Some((parts.join("_"), value.into_string().ok()?))
    })
}
