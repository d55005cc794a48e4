//! A simple protocol, as a `[script.NAME]` describes it.

use serde::{Deserialize, Serialize};

use crate::secret::SHORTEST_SCRUBBED;
use crate::template::Template;

/// The most `answer`s of one script.
pub const MAX_ANSWERS: usize = 8;

/// Sends, and then waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What it sends.
    pub send: Option<Template>,
    /// What ends it.
    pub expect: Option<Template>,
}

/// What the client sends whenever the server has sent something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// What the server sends.
    pub on: Template,
    /// Whether that has to be a whole message.
    pub is_exact: bool,
    /// What the client sends then.
    pub send: Template,
}

/// What keeps a cold connection alive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Heartbeat {
    /// The script's request.
    #[default]
    Request,
    /// A WebSocket ping.
    Ping,
    /// A step of its own.
    Step(Step),
}

/// A protocol.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// Whether each step is a message on a WebSocket, and not bytes of a stream.
    pub is_over_websocket: bool,
    /// The path of that WebSocket, unless the experiment gives one.
    pub path: Option<String>,
    /// The steps of a new connection.
    pub open: Vec<Step>,
    /// It both sends and expects.
    pub request: Step,
    /// What verifies a connection too, if it expects anything.
    pub heartbeat: Heartbeat,
    /// At most [`MAX_ANSWERS`].
    pub answers: Vec<Answer>,
    /// Whether hotcold ships it, so that its text is no secret.
    pub is_public: bool,
}

impl Script {
    /// The step of a heartbeat that is no ping.
    pub fn heartbeat_step(&self) -> &Step {
        if let Heartbeat::Step(step) = &self.heartbeat { step } else { &self.request }
    }

    /// The words that a user's script sends, which a server may repeat.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let steps = self.open.iter().chain([&self.request, self.heartbeat_step()]);
        let sent = steps.flat_map(|it| &it.send).chain(self.answers.iter().map(|it| &it.send));
        let words =
            sent.flat_map(Template::literals).flat_map(|it| it.split(|byte| !is_of_word(byte)));
        let with_pieces =
            words.flat_map(|it| [it].into_iter().chain(it.split(u8::is_ascii_punctuation)));
        with_pieces
            .filter(|it| !self.is_public && it.len() >= SHORTEST_SCRUBBED)
            .map(|it| it.escape_ascii().to_string())
    }
}

/// Whether a byte can be part of one of a script's secrets.
pub fn is_of_word(byte: &u8) -> bool {
    !byte.is_ascii_control() && !b" \"',:;".contains(byte)
}
