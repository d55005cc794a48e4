//! report.html, as a browser sees it.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{BRIEF, Desk, Running};

const TITLE: &str = "</title><img src=x onerror=alert(1)> & <b>\"bold\"</b>";

fn measured() -> Desk {
    let desk = Desk::with(&format!(
        "{BRIEF}title = {TITLE:?}\nconnections = 100\nhot = [\"1%\", \"5%\", \"20%\"]"
    ));
    desk.run(&["--label", "it's <i>"]).succeeds();
    desk
}

#[test]
fn the_report_is_made_from_the_stored_data_alone() {
    let desk = measured();
    let written = desk.read("out/report.html");
    std::fs::remove_file(desk.path("out/report.html")).unwrap();
    desk.hotcold(&["report", "out"]).succeeds();
    assert_eq!(desk.read("out/report.html"), written);
    let parts = [
        "class=\"finding\"",
        "<svg",
        "<table",
        "Cost of a cold",
        "Warnings",
        "We measured",
        "hotcold run ./e.toml --label",
        "Machine",
        "Experiment",
        "To repeat it<",
    ];
    assert!(
        parts.map(|part| written.find(part).unwrap_or_else(|| panic!("no {part}"))).is_sorted()
    );
    assert!(!written.contains("<img") && !written.contains("<i>"));
}

/// Headless Chromium, driven through its debugging pipe.
struct Browser {
    process: Running,
    output: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
}

impl Browser {
    fn open(desk: &Desk) -> Self {
        // Chromium refuses to run as root with its sandbox.
        let script = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"; exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let flags = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync";
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .args(flags.split(' '))
            .arg(format!("--user-data-dir={}", desk.path("profile").display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut browser =
            Self { process: Running(Some(child)), output, session: None, events: Vec::new() };
        let page = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        browser.session = Some(
            browser.call(
                "Target.attachToTarget",
                json!({"targetId": page["targetId"], "flatten": true}),
            )["sessionId"]
                .take(),
        );
        browser
    }

    fn next(&mut self) -> Value {
        let mut message = Vec::new();
        self.output.read_until(0, &mut message).unwrap();
        serde_json::from_slice(message.strip_suffix(&[0]).expect("Chromium has ended")).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut message = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.process.child().stdin.as_mut().unwrap(), "{message}\0").unwrap();
        loop {
            match self.next() {
                reply if reply["id"] == 1 => {
                    return reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone();
                }
                event => self.events.push(event),
            }
        }
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        self.call(
            "Runtime.evaluate",
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true}),
        )["result"]["value"]
            .take()
    }
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_it_fetches_nothing_logs_nothing_and_shows_values_on_hover() {
    let desk = measured();
    let mut browser = Browser::open(&desk);
    for domain in ["Network", "Log", "Runtime"] {
        browser.call(&format!("{domain}.enable"), json!({}));
    }
    let url = format!("file://{}", desk.path("out/report.html").display());
    browser.call("Page.navigate", json!({"url": url}));
    crate::support::eventually(|| {
        (browser.evaluate("location.protocol + document.readyState") == "file:complete")
            .then_some(())
    });
    assert_eq!(
        browser.evaluate(
            "[document.title, document.querySelector('h1').textContent, document.images.length]"
        ),
        json!([TITLE, TITLE, 0])
    );

    assert_eq!(browser.evaluate("tip.hidden"), true);
    let mark = browser.evaluate(
        "mark = document.querySelector('.mark'); mark.scrollIntoView({block: 'center'}); box = mark.lastElementChild.getBoundingClientRect(); \
         new Promise(done => setTimeout(done, 300, [box.x + box.width / 2, box.y + box.height / 2]))",
    );
    browser.call(
        "Input.dispatchMouseEvent",
        json!({"type": "mouseMoved", "x": mark[0], "y": mark[1]}),
    );
    let tip = browser.evaluate("tip.hidden ? '' : tip.textContent");
    assert!(
        tip.as_str().unwrap().contains("hot") && tip.as_str().unwrap().contains("requests/s"),
        "{tip}"
    );

    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true}),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 360);

    let complaints = ["Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"];
    assert_eq!(
        browser
            .events
            .iter()
            .find(|event| complaints.iter().any(|method| event["method"] == *method)),
        None
    );
    let requested: Vec<&str> = browser
        .events
        .iter()
        .filter_map(|event| event["params"]["request"]["url"].as_str())
        .collect();
    assert_eq!(
        Vec::from_iter(requested.into_iter().filter(|url| !url.starts_with("data:"))),
        [url]
    );
    // Closing the pipe tells Chromium to exit.
    browser.process.end();
}
