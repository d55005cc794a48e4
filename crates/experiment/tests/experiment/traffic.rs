//! Idle pools, WebSocket, TLS, headers and the search for a rate.

use hotcold_experiment::file::source::Source;
use hotcold_experiment::file::{Experiment, masked};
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
        ("path = 'a b'", "does not begin with a slash"),
        ("message_bytes = 10", "applies to no point"),
        ("latency_limit = '1ms'", "applies to no point"),
        ("rate = 'max'", "needs a limit"),
        ("rate = 'max'; latency_limit = '2s'", "would time out"),
        ("hot = 0; rate = 10", "nothing hot"),
        ("hot = 0; cold = 0", "no connection"),
        ("rotation = 'never'; skew = 1", "no rotation"),
        ("headers = [\"A: b\\r\\nC: d\"]", "line break"),
        ("protocol = 'websocket'; reply = 'a'", "applies to no point"),
        ("server_name = 'a'", "applies to no point"),
        ("status = 99", "is not a status"),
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
        assert!(
            hotcold_protocol::request::head(&point.request("/", "a")).contains("Token: secret"),
            "{text}"
        );
        assert!(!Param::Headers.cell(&point).to_string().contains("secret"));
        let stored = stored(text, &overrides);
        let all = format!("{stored:?}");
        assert!(!all.contains("secret") && all.contains("Token"), "{all}");
        let again = Experiment::parse(&stored.text, &stored.overrides).unwrap().check_whole();
        assert!(again.unwrap_err().problem.cause.contains("did not store"));
    }
}

fn stored(text: &str, overrides: &[&str]) -> Source {
    let overrides = Vec::from_iter(overrides.iter().map(|it| it.to_string()));
    let secrets = Experiment::parse(text, &overrides).unwrap().secrets();
    secrets.source(&Source { name: "e".into(), path: "e".into(), text: text.into(), overrides })
}

#[test]
fn no_place_in_a_file_stores_a_secret() {
    for (text, overrides) in [
        ("# hunter2\r\nhot = 1 # hunter2\r\n#hunter2", &[][..]),
        ("[[case]]\nPath = ['/a?t=hunter2', '/b?hunter2']", &[]),
        ("message = '''hunter2\nhunter2'''\nreply = 'hunter2'", &["message=hunter2,hunter2"]),
        ("baseline = { path = '/?t=hunter2' }", &["path=\"/?t=hunter2,hunter2\",/"]),
        ("baseline = 'path=/?t=hunter2'", &["baseline=path=/?t=hunter2"]),
        (
            "message = 'hunter2'\n[[figure]]\norder = ['hunter2']\nnames = { hunter2 = 'a' }\nwhere = { message = 'hunter2' }",
            &[],
        ),
        ("variable.db_password = 'hunter2'\nserver.a.command = ['a', '{db_password}']", &[]),
        (
            "variable.x = 'hunter2'\ntool.a.command = ['a', '--token', '{x}']",
            &["variable.x=hunter22"],
        ),
        ("[server.a]\ncommand = ['env', 'SECRET=hunter2', 'a', 'redis://:hunter2@h']", &[]),
    ] {
        let stored = stored(text, overrides);
        assert!(!format!("{stored:?}").contains("hunter2"), "{stored:?}");
        Experiment::figures_in(&stored.text).unwrap();
    }
    assert_eq!(
        stored("# a\ntitle = '#1' # b\n\n  # c\nhot = 1\n", &[]).text,
        "title = '#1'\n\nhot = 1\n"
    );
}

#[test]
fn points_that_differ_only_in_a_secret_stay_apart() {
    let cells = |text: &str, key: Param| {
        let plan = plan(&format!("backend = 'epoll'\n{text}"), &[]).unwrap();
        Vec::from_iter(plan.points.iter().map(|it| key.cell(&it.point).to_string()))
    };
    let [a, b] = ["/?key=(hidden) #a9ed", "/?key=(hidden) #9eba"];
    assert_eq!(cells("path = ['/?key=a', '/?key=b']", Param::Path), [a, b]);
    assert_eq!(cells("path = ['/?key=b', '/?key=a']", Param::Path), [b, a]);
    assert_eq!(cells("path = '/?key=b'", Param::Path), ["/?key=(hidden)"]);
    let closing =
        "backend = 'epoll'\nprotocol = 'websocket'\nmessage = 'a'\nrequests_per_connection = 1";
    assert!(plan(closing, &[]).is_err() && plan(closing, &["reply=a"]).is_ok());
    assert_eq!(
        cells("[[case]]\nheaders = 'A: 1'\n[[case]]\nheaders = 'A: 2'", Param::Headers),
        ["A #9b3d", "A #d0e3"]
    );
}

#[test]
fn an_error_can_quote_any_line_of_a_broken_file() {
    for text in [
        "headers = { Authorization = Bearer hunter2 }",
        "header = ['Authorization: hunter2']",
        "[headers]\nAuthorization: \"hunter2\nhunter2==\nX-Key hunter2",
        "headers = [\n  'Key: hunter2'\n  'hot: hunter2',\n]",
        "hot = 1% # hunter2",
        "pth = '/?t=hunter2'\nbaseline = { message = 'hunter2' é }",
    ] {
        assert!(
            !masked(text).contains("hunter2") && masked(text).len() == text.len(),
            "{}",
            masked(text)
        );
    }
    let plain = "[[case]]\nhot = 1%\nbackend = [\n  'selct',\n]\n";
    assert_eq!(masked(plain), plain);
    assert_eq!(
        masked("backend = ['nwe']  # old\r\n").trim_end_matches(['*', '\r', '\n']),
        "backend = ['nwe']  #"
    );
}
