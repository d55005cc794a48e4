//! Idle pools, WebSocket, TLS, headers and the search for a rate.

use hotcold_experiment::file::source::Source;
use hotcold_experiment::file::{Experiment, without_secrets};
use hotcold_experiment::parameter::Param;
use hotcold_model::cell::Cell;

use crate::plan;

#[test]
fn what_cannot_work_is_refused_at_its_line() {
    let broadcast = "protocol = 'websocket'; delivery = 'broadcast'";
    for (source, cause) in [
        ("tls = true", "select has no TLS"),
        ("backend = 'nginx'; protocol = 'websocket'", "does not speak WebSocket"),
        ("backend = 'nginx'; path = '/a'", "applies to no point"),
        ("path = 'a b'", "is not a path"),
        ("message_bytes = 10", "applies to no point"),
        ("latency_limit = '1ms'", "applies to no point"),
        ("rate = 'max'", "needs a limit"),
        ("rate = 'max'; latency_limit = '2s'", "would time out"),
        ("hot = 0; rate = 10", "nothing hot"),
        ("hot = 0; cold = 0", "no connection"),
        ("rotation = 'never'; skew = 1", "no rotation"),
        ("headers = [\"A: b\\r\\nC: d\"]", "line break"),
        ("[[case]]; headers = 'A: 1'; [[case]]; headers = 'A: 2'", "only the names"),
        (&format!("server_threads = 2; {broadcast}"), "only with one thread"),
        (&format!("client_workers = 2; {broadcast}"), "one client"),
        (&format!("{broadcast}; message_bytes = 11"), "from 12 bytes"),
        (&format!("{broadcast}; message = 'hi'"), "told apart"),
    ] {
        let source = source.replace("; ", "\n");
        let mistake = plan(&source, &[]).unwrap_err();
        assert!(mistake.problem.cause.contains(cause), "{source}: {mistake:?}");
        let last_line = source.rfind('\n').unwrap_or(0);
        let hotcold_experiment::file::source::Origin::File(span) = mistake.origin else {
            panic!("{source}")
        };
        assert!(span.start > last_line, "{source}");
    }
}

#[test]
fn a_message_sets_its_own_size_and_applies_only_to_websockets() {
    let plan =
        plan("backend = 'epoll'\nprotocol = ['http', 'websocket']", &["message={\"a\":1,\"b\":2}"])
            .unwrap();
    let cells = |key: Param| Vec::from_iter(plan.points.iter().map(|it| key.cell(&it.point)));
    assert_eq!(cells(Param::MessageBytes), [Cell::Missing, 13.into()]);
    assert_eq!(cells(Param::ResponseBytes), [1024.into(), Cell::Missing]);
}

#[test]
fn no_way_of_writing_headers_stores_their_values() {
    for (text, overrides) in [
        ("headers = ['Token: secret', 'Other:secret']", vec![]),
        ("\u{feff}Headers = { Token = 'secret', Other = \"\"\"secret\"\"\" }", vec![]),
        ("[headers]\r\nToken = 'secret'\r\nOther = 'secret'\r\n", vec![]),
        ("[[case]]\nheaders.Token = 'secret'\nheaders.Other = 'secret'", vec![]),
        ("headers = 'Old: secret'", vec!["HEADERS='Token: secret, too'"]),
    ] {
        let point = plan(text, &overrides).unwrap().points.remove(0).point;
        assert!(point.request("/").head().contains("Token: secret"), "{text}");
        assert!(!Param::Headers.cell(&point).to_string().contains("secret"));
        let overrides = overrides.into_iter().map(String::from).collect();
        let stored = without_secrets(Source {
            name: "e".into(),
            path: "e".into(),
            text: text.into(),
            overrides,
        });
        let all = format!("{stored:?}");
        assert!(!all.contains("secret") && all.contains("Token"), "{all}");
        let again = Experiment::parse(&stored.text, &stored.overrides).unwrap_err();
        assert!(again.problem.cause.contains("does not store"), "{again:?}");
    }
}
