//! TLS in `load` and in experiments, and the runtimes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::load::{arguments, books};
use crate::mock::{OK, mock};
use crate::support::{BRIEF, Desk, flat};

/// Serves a megabyte over TLS. The desk gets its certificate, as `ca.pem`.
fn serve(desk: &Desk, change: fn(&mut CertificateParams)) -> String {
    serve_as(desk, change, |_| ())
}

fn serve_as(
    desk: &Desk,
    change: fn(&mut CertificateParams),
    configure: fn(&mut ServerConfig),
) -> String {
    let (mut params, key) =
        (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
    change(&mut params);
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, "an authority");
    let issuer = rcgen::Issuer::new(authority, KeyPair::generate().unwrap());
    let certificate = match params.use_authority_key_identifier_extension {
        true => params.signed_by(&key, &issuer).unwrap(),
        false => params.self_signed(&key).unwrap(),
    };
    desk.write("ca.pem", format!("\u{feff}{}", certificate.pem().replace('\n', "\r\n")));
    #[allow(deprecated, reason = "it picks ring, as the client does")]
    let config = ServerConfig::builder().with_no_client_auth();
    let mut config = config.with_single_cert(vec![certificate.into()], key.into()).unwrap();
    configure(&mut config);
    let config = Arc::new(config);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = BufReader::new(StreamOwned::new(
                ServerConnection::new(config.clone()).unwrap(),
                socket,
            ));
            let reply = "HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n".to_owned()
                + &"x".repeat(1_000_000);
            std::thread::spawn(move || {
                let mut line = String::new();
                while stream.read_line(&mut line).is_ok_and(|count| count > 0) {
                    if std::mem::take(&mut line) == "\r\n" {
                        let _ = stream
                            .get_mut()
                            .write_all(reply.as_bytes())
                            .and_then(|()| stream.get_mut().flush());
                    }
                }
            });
        }
    });
    url
}

#[test]
pub fn a_trusted_server_is_measured_and_its_version_and_cipher_are_given() {
    let desk = Desk::new();
    let named =
        |it: &mut CertificateParams| *it = CertificateParams::new(["app.test".into()]).unwrap();
    let as_openssl_makes_it =
        |it: &mut CertificateParams| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    for (change, flags) in [
        ((|_| ()) as fn(&mut CertificateParams), "--ca ca.pem"),
        (as_openssl_makes_it, "--ca ca.pem --requests-per-connection 1"),
        (|it| it.not_after = date_time_ymd(2001, 1, 1), "--insecure"),
        // Signed by an issuer that the client does not have.
        (|it| it.use_authority_key_identifier_extension = true, "--ca ca.pem"),
        (named, "--ca ca.pem --server-name app.test"),
        (named, "--ca ca.pem -H Host:app.test:8443"),
    ] {
        let url = serve(&desk, change);
        let row = books(
            desk.hotcold(&arguments(&url, &format!("-c 5 --hot 2 -d 100ms -T 20s {flags}")))
                .succeeds(),
        );
        assert_eq!([row.number("failed"), row.number("connections_verified")], [0.0, 5.0]);
        assert!(
            row.text("tls_version") == "TLSv1.3" && row.text("tls_cipher").starts_with("TLS13_")
        );
    }
}

#[test]
fn a_certificate_or_a_port_that_will_not_do_is_named() {
    let desk = Desk::new();
    let fails = |url: &str, flags: &str, cause: &str| {
        let ended =
            desk.hotcold(&arguments(url, &format!("-c 2 --hot 1 -T 1s {flags}"))).fails(3, &[]);
        assert!(flat(&ended.stderr).contains(cause), "{}", ended.stderr);
    };
    let url = serve(&desk, |_| ());
    fails(&url.replace("https", "http"), "-d 1s", "use https://");
    fails(&url.replace("127.0.0.1", "localhost"), "--ca ca.pem", "not valid for name");
    let expired = serve(&desk, |it| {
        (it.not_after, it.is_ca) =
            (date_time_ymd(2001, 1, 1), IsCa::Ca(BasicConstraints::Unconstrained))
    });
    fails(&expired, "--ca ca.pem", "has expired");
    fails(&url, "--ca ca.pem", "not signed by a trusted issuer");
    fails(&url, "-d 1s", "--ca");
    fails(&serve_as(&desk, |_| (), |it| it.alpn_protocols = vec![b"h2".into()]), "-k", "HTTP/2");
    let pem = desk.read("ca.pem");
    for cut in [
        pem[..300].to_owned(),
        format!("{}\n-----END CERTIFICATE-----\n", Vec::from_iter(pem.lines().take(3)).join("\n")),
    ] {
        desk.write("cut.pem", cut);
        desk.hotcold(&arguments(&url, "--ca cut.pem")).fails(2, &["cut.pem", "cut short"]);
    }
    let (_server, plain) = desk.serve();
    fails(&plain, "--tls --insecure", "is not TLS");
    fails(
        &mock(None, |exchange| exchange.send(OK)).url,
        "--tls --insecure",
        "if this is a plain port",
    );
}

#[test]
#[ignore = "needs openssl"]
fn a_client_certificate_or_a_cipher_that_the_client_lacks_is_named() {
    let desk = Desk::new();
    let openssl = |line: &str| {
        let mut command = std::process::Command::new("openssl");
        crate::support::Running::start(command.args(line.split(' ')).current_dir(desk.path("")))
    };
    openssl("req -x509 -newkey rsa:2048 -nodes -keyout server.pem -out cert.pem -subj /CN=a")
        .end()
        .succeeds();
    for (flags, cause) in [
        ("-Verify 1", "asked for a client certificate"),
        ("-Verify 1 -tls1_2", "asked for a client certificate"),
        ("-tls1_2 -cipher AES128-SHA", "hotcold offers AES-GCM"),
    ] {
        let mut server = openssl(&format!(
            "s_server -www -accept 127.0.0.1:0 -key server.pem -cert cert.pem {flags}"
        ));
        let mut lines = BufReader::new(server.child().stdout.as_mut().unwrap()).lines();
        let address =
            lines.find_map(|it| Some(it.ok()?.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
        desk.hotcold(&arguments(&format!("https://{address}/"), "-k -c 1 -T 20s"))
            .fails(3, &[cause]);
    }
}

#[test]
fn a_users_server_gets_a_private_key_that_is_gone_afterwards() {
    let script =
        "ls -l \"$1\" > seen; grep -c CERTIFICATE \"$0\" >> seen; echo \"$1\" >> seen; exit 1";
    let desk = Desk::with(&format!(
        "backend = 'mine'\ntls = true\n[server.mine]\ncommand = ['sh', '-c', {script:?}, '{{certificate}}', '{{key}}', '{{port}}']"
    ));
    desk.run(&[]).fails(3, &["mine ended"]);
    let seen = desk.read("seen");
    let lines = Vec::from_iter(seen.lines());
    assert!(lines[0].starts_with("-rw-------") && lines[1] == "2", "{seen}");
    assert!(!std::path::Path::new(lines[2]).exists());
}

#[test]
fn a_missing_toolchain_is_named() {
    let desk = Desk::with("backend = 'go'");
    let mut run = desk.command(&["run", "e.toml"]);
    let ended =
        crate::support::Ended::from(run.env("PATH", "").env("HOTCOLD_SBIN", "").output().unwrap());
    ended.fails(3, &["go is unavailable", "golang-go"]);
}

fn all_hold_their_pools(cases: &str, trials: usize) -> Desk {
    let desk = Desk::with(&format!("{BRIEF}connections = 20\nhot = 3\n{cases}"));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert_eq!(desk.trials().len(), trials);
    for trial in desk.trials() {
        assert_eq!(
            [trial.number("connections_verified"), trial.number("failed")],
            [20.0, 0.0],
            "{trial:?}"
        );
        assert!(trial.number("completed") > 0.0 && trial.number("server_memory_bytes") > 0.0);
    }
    desk
}

#[test]
#[ignore = "needs nginx, lighttpd with its TLS module, and Apache"]
fn every_real_server_serves_over_tls() {
    let desk =
        all_hold_their_pools("backend = ['nginx', 'lighttpd-poll', 'apache-event']\ntls = true", 3);
    assert_eq!(desk.manifest()["tls"]["nginx"]["version"], "TLSv1.3");
    assert!(!desk.read("out/run.json").contains("PRIVATE KEY"));
}

#[test]
#[ignore = "needs python3-websockets, node-ws, Go with gorilla/websocket, and crates.io"]
fn every_runtime_speaks_each_protocol_with_and_without_tls() {
    let desk = all_hold_their_pools(
        "backend = ['asyncio', 'node', 'go', 'tokio']\n[[case]]\ntls = [false, true]\n\
         [[case]]\nprotocol = 'websocket'\n[[case]]\nprotocol = 'websocket'\ndelivery = 'broadcast'\ntls = true",
        16,
    );
    for trial in desk.trials().iter().filter(|it| it.text("protocol") == "http") {
        let reply_bytes = trial.number("bytes_per_s") / trial.number("requests_per_s");
        assert!((1024.0..1300.0).contains(&reply_bytes), "{trial:?}");
    }
    let node = &desk.manifest()["programs"]["node"];
    assert!(
        node["version"].is_string() && node["features"][0].as_str().unwrap().starts_with("ws ")
    );
}
