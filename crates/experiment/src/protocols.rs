//! The protocols that hotcold ships, each as a script.

use hotcold_model::Problem;
use hotcold_model::wire::script::Script;

use crate::file::Experiment;

/// A shipped protocol.
pub struct Shipped {
    /// Its name, which is also the scheme of its URLs.
    pub name: &'static str,
    /// The usual port of its servers.
    pub port: u16,
    /// Its `[script.NAME]`.
    pub text: &'static str,
}

macro_rules! shipped {
    ($($name:literal: $port:literal),+) => {
        &[$(Shipped { name: $name, port: $port, text: include_str!(concat!("../protocols/", $name, ".toml")) }),+]
    };
}

/// All of them.
pub const SHIPPED: &[Shipped] =
    shipped!["redis": 6379, "memcached": 11211, "postgres": 5432, "mqtt": 1883, "socket.io": 3000];

impl Shipped {
    /// The one with this name, in lower case.
    pub fn named(name: &str) -> Option<&'static Self> {
        SHIPPED.iter().find(|it| it.name == name)
    }

    /// Its script.
    pub fn script(&self) -> Script {
        let mut scripts =
            Experiment::parse(self.text, &[]).expect("a shipped script is valid").scripts;
        Script {
            is_public: true,
            ..scripts.remove(self.name).expect("it has its file's name").script
        }
    }
}

impl Experiment {
    /// Its own script with this name, or else the shipped one.
    pub fn script(&self, name: &str) -> Result<Script, Problem> {
        let own = self.scripts.get(name).map(|it| it.script.clone());
        own.or_else(|| Shipped::named(name).map(Shipped::script)).ok_or_else(|| {
            let scripts =
                self.scripts.keys().map(String::as_str).chain(SHIPPED.iter().map(|it| it.name));
            Problem::unknown("protocol", name, ["http", "websocket"].into_iter().chain(scripts))
        })
    }
}
