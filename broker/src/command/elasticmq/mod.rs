//! ElasticMQ's configuration file and `-D` arguments, put into the keys of our own file.

mod hocon;
mod properties;
mod queues;
mod section;
mod settings;

pub(crate) use self::hocon::MAX_TEXT_MIB;
pub(crate) use self::properties::Properties;
pub(crate) use self::settings::{NOT_ITS_FORMAT, is_its_key, translate};
