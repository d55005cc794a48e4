//! The tables `[script.NAME]`.

use std::collections::BTreeMap;

use hotcold_model::choice::Protocol;
use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::script::{Answer, Heartbeat, MAX_ANSWERS, Script, Step};
use hotcold_model::{Problem, secret, value};
use hotcold_protocol::request;

use super::node::{Node, misplaced};
use super::source::{Mistake, Origin, SourceText};

/// The keys of a `[script.NAME]`.
pub const SCRIPT_KEYS: [&str; 6] = ["over", "path", "open", "request", "heartbeat", "answer"];

/// The keys under which a script has its text.
pub const TEXT_KEYS: [&str; 7] =
    ["send", "send_hex", "expect", "expect_hex", "on", "on_hex", "on_exactly"];

const MAX_STEPS: usize = 100;
const MAX_EXPECTED_BYTES: usize = 4096;

/// A script as it was written.
#[derive(Clone, Debug)]
pub struct OwnScript {
    /// What the clients are told.
    pub script: Script,
    /// Where it was written.
    pub origin: Origin,
    /// Whether it comes from a stored run, which left out its text.
    pub is_incomplete: bool,
}

/// The scripts, by their names in lower case.
pub(super) fn read(table: &Node) -> Result<BTreeMap<String, OwnScript>, Mistake> {
    let one = |(name, node): &(SourceText, Node)| {
        let word = value::word(&name.text);
        let is_name = !word.is_empty() && word.len() <= 100 && !word.contains(char::is_control);
        if !is_name
            || !matches!(Protocol::named(&word), Protocol::Script(_))
            || SCRIPT_KEYS.contains(&&*word)
        {
            let cause = format!("a script cannot be called {:?}", format!("{word:.60}"));
            return Err(name
                .origin
                .blame(Problem::new(cause, "give it a name of its own, as in [script.chat]")));
        }
        let mut reader = Reader::default();
        let script = reader.script(name, node)?;
        Ok((
            word,
            OwnScript { script, origin: name.origin.clone(), is_incomplete: reader.is_incomplete },
        ))
    };
    table.names()?.iter().map(one).collect()
}

#[derive(Default)]
struct Reader {
    is_incomplete: bool,
}

impl Reader {
    fn script(&mut self, name: &SourceText, table: &Node) -> Result<Script, Mistake> {
        let (mut script, mut needs_websocket) = (Script::default(), None);
        for (key, node) in table.entries()? {
            match key.text.as_str() {
                "over" => script.is_over_websocket = node.value()?.read(is_websocket)?,
                "path" => {
                    let path = node.value()?;
                    self.is_incomplete |= secret::is_hidden(&path.text);
                    script.path = Some(path.read(request::path)?);
                    needs_websocket = Some(key.origin);
                }
                "open" => {
                    let steps =
                        at_most(node, MAX_STEPS, "steps")?.into_iter().map(|it| self.step(it));
                    script.open = steps.collect::<Result<_, _>>()?
                }
                "request" => script.request = self.request(node)?,
                "heartbeat" if node.is_table() => {
                    script.heartbeat = Heartbeat::Step(self.step(node)?)
                }
                "heartbeat" if node.value().is_ok_and(|it| value::word(&it.text) == "ping") => {
                    (script.heartbeat, needs_websocket) = (Heartbeat::Ping, Some(key.origin))
                }
                "heartbeat" => {
                    let remedy = "write a step or \"ping\"; the time between heartbeats goes above the first [section]";
                    return Err(node.mistake("a script's `heartbeat` says what is sent", remedy));
                }
                "answer" => {
                    let answers = at_most(node, MAX_ANSWERS, "answers")?
                        .into_iter()
                        .map(|it| self.answer(it));
                    script.answers = answers.collect::<Result<_, _>>()?;
                    needs_websocket = needs_websocket.or(script
                        .answers
                        .iter()
                        .any(|it| it.is_exact)
                        .then_some(key.origin));
                }
                _ => return Err(misplaced(&key, "key", SCRIPT_KEYS)),
            }
        }
        if let Some(origin) = needs_websocket.filter(|_| !script.is_over_websocket) {
            let cause = "`path`, `on_exactly` and the heartbeat \"ping\" are for a WebSocket";
            return Err(
                origin.blame(Problem::new(cause, "remove it, or add `over = \"websocket\"`"))
            );
        }
        if script.request == Step::default() {
            let cause = format!("the script `{}` has no request", name.text);
            return Err(name.origin.blame(Problem::new(
                cause,
                "add `request = { send = \"...\", expect = \"...\" }`",
            )));
        }
        Ok(script)
    }

    fn request(&mut self, table: &Node) -> Result<Step, Mistake> {
        let step = self.step(table)?;
        if step.send.is_none() || step.expect.is_none() {
            return Err(table.mistake("a request needs both `send` and `expect`", "add the other"));
        }
        Ok(step)
    }

    fn step(&mut self, table: &Node) -> Result<Step, Mistake> {
        let [send, expect] = self.texts(table, "expect")?;
        if send.is_none() && expect.is_none() {
            return Err(table.mistake("the step is empty", "give it a `send`, an `expect` or both"));
        }
        Ok(Step { send, expect })
    }

    fn answer(&mut self, table: &Node) -> Result<Answer, Mistake> {
        let is_exact = table.entries()?.iter().any(|(key, _)| key.text == "on_exactly");
        match self.texts(table, "on")? {
            [_, Some(on)] if on.has_id() => {
                Err(table
                    .mistake("`on` belongs to no request, so it has no {id}", "leave that out"))
            }
            [Some(send), Some(on)] => Ok(Answer { on, is_exact, send }),
            _ => Err(table.mistake("an answer needs both `on` and `send`", "add the other")),
        }
    }

    /// What a table sends, and what it looks for under the keys that begin with `wanted`.
    fn texts(&mut self, table: &Node, wanted: &str) -> Result<[Option<Template>; 2], Mistake> {
        let known =
            TEXT_KEYS.into_iter().filter(|it| it.starts_with("send") || it.starts_with(wanted));
        let mut texts = [None, None];
        for (key, node) in table.entries()? {
            if !known.clone().any(|it| it == key.text) {
                return Err(misplaced(&key, "key", known));
            }
            let (typed, is_wanted) = (node.value()?, key.text.starts_with(wanted));
            self.is_incomplete |= typed.text == secret::HIDDEN;
            let is_hex = key.text.ends_with("_hex") && typed.text != secret::HIDDEN;
            let template =
                if is_hex { typed.read(Template::hex)? } else { Template::text(&typed.text) };
            let (cause, remedy) = match template.length(Numbers::default()) {
                0 => ("this is empty", "give it some text, or remove it"),
                length if is_wanted && length > MAX_EXPECTED_BYTES => {
                    ("this is over 4,096 bytes, which is the limit", "keep only its end")
                }
                _ if texts[usize::from(is_wanted)].replace(template).is_some() => {
                    ("this is given in two forms", "keep one of them")
                }
                _ => continue,
            };
            return Err(node.mistake(cause, remedy));
        }
        Ok(texts)
    }
}

fn is_websocket(typed: &str) -> Result<bool, Problem> {
    match value::word(typed).as_str() {
        "tcp" => Ok(false),
        "websocket" => Ok(true),
        _ => Err(Problem::new(
            "a script goes over \"tcp\" or \"websocket\"",
            "choose one of them; either works with `tls = true`",
        )),
    }
}

fn at_most<'a>(list: &'a Node, most: usize, what: &str) -> Result<Vec<&'a Node>, Mistake> {
    match list.tables()? {
        tables if tables.len() <= most => Ok(tables),
        _ => Err(list.mistake(
            &format!("there are more than {most} {what}, which is the limit"),
            "use fewer",
        )),
    }
}
