//! `[variable]` and `[sysctl]`.

use std::collections::BTreeSet;

use crate::support::{BRIEF, Desk, HOTCOLD};

const POOL: &str = "connections = 10\nhot = 2\nbackend = 'mine'\n";

/// A server that first appends a line to the file `seen`: the output of `script`, which gets
/// `argument` as `$2`.
fn witness(program: &str, script: &str, argument: &str) -> String {
    let script = format!("echo \"$({script})\" >> seen; exec $0 serve --listen $1");
    format!(
        "[server.mine]\ncommand = ['sh', '-c', {script:?}, {program:?}, '{{address}}', {argument:?}]\n"
    )
}

fn seen(desk: &Desk) -> BTreeSet<String> {
    desk.read("seen").lines().map(str::to_owned).collect()
}

#[test]
fn a_value_stays_one_argument_and_stays_text_in_every_file() {
    let values = ["two words; $(x)", "{port}", "=<b>", "-O", "-o", "1,2", "", "1.10", "1.1"];
    let server = witness(HOTCOLD, "printf '%s|%s' $# \"$2\"", "{Option}/{other}");
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}baseline = {{ variable.option = '-O' }}\n[variable]\noption = {values:?}\n{server}\
         [[figure]]\nx = 'variable.option'\nname = 'f'"
    ));
    desk.run(&["--set", "repetitions=1"]).succeeds();
    assert_eq!(seen(&desk), values.map(|it| format!("2|{it}/{{other}}")).into());
    let stored =
        Vec::from_iter(desk.trials().iter().map(|it| it.text("variable.option").to_owned()));
    assert!(stored.contains(&"'=<b>".into()) && stored.len() == values.len(), "{stored:?}");
    desk.hotcold(&["report", "out"]).succeeds();
    for file in ["out/report.html", "out/plots/f.svg"] {
        assert!(
            desk.read(file).contains("=&lt;b&gt;") && !desk.read(file).contains("=<b>"),
            "{file}"
        );
    }
}

#[test]
fn a_variable_can_choose_the_program_and_leaves_other_servers_alone() {
    let desk = Desk::with(&format!(
        "{BRIEF}{POOL}[server.mine]\ncommand = ['./{{build}}', 'serve', '--listen', '{{address}}']"
    ));
    std::os::unix::fs::symlink(HOTCOLD, desk.path("1")).unwrap();
    let sets = ["--set", "backend=native,mine", "--set", "variable.build=1,2"];
    desk.run(&sets).fails(3, &["no program `./2`"]);
    std::os::unix::fs::symlink(HOTCOLD, desk.path("2")).unwrap();
    desk.run(&sets).succeeds();
    let builds =
        Vec::from_iter(desk.trials().iter().map(|it| it.text("variable.build").to_owned()));
    assert_eq!(builds[..3], ["", "1", "2"]);
    desk.hotcold(&["run", "--against", "out", "--out", "again"]).succeeds();
    assert_eq!(desk.rows("again/comparison/comparison.csv").len(), 3);
}

#[test]
fn a_variable_that_cannot_work_is_refused_with_its_line() {
    for (line, words) in [
        ("unused = [1, 2]", "no command uses the variable `unused`"),
        ("port = 80", "hotcold's own placeholders"),
        ("hot = 2", "does not belong in this section"),
        ("'a.b' = 1", "cannot be the name"),
        ("size = ['1', ' 1']", "could not tell"),
        ("size = []", "the list is empty"),
    ] {
        let text =
            format!("[server.mine]\ncommand = ['a', '{{port}}', '{{size}}']\n[variable]\n{line}");
        Desk::with(&text).run(&["--dry-run"]).fails(2, &[words, "e.toml:4"]);
    }
}

#[cfg(target_os = "linux")]
mod sysctls {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;
    use crate::support::Ended;

    const FILES: [&str; 2] =
        ["/proc/sys/net/core/somaxconn", "/proc/sys/net/ipv4/tcp_congestion_control"];

    #[test]
    #[ignore = "needs root and setpriv"]
    fn a_server_sees_each_value_as_root_and_as_a_user_and_the_machine_keeps_its_own() {
        let machine = || FILES.map(|file| fs::read_to_string(file).unwrap().trim().to_owned());
        let before = machine();
        for user in ["0", "65534"] {
            let server = witness(
                "./hotcold",
                &format!("echo $(cat {}) $2 $(id -u)", FILES.join(" ")),
                "{size}",
            );
            let desk = Desk::with(&format!(
                "{BRIEF}{POOL}baseline = {{ sysctl.net.core.somaxconn = 300, variable.size = 1 }}\n{server}\
                 [sysctl]\n'net.core.somaxconn' = [300, 400]\nnet.ipv4.tcp_congestion_control = ['reno', 'default']\n\
                 [variable]\nsize = [1, 2]"
            ));
            fs::copy(HOTCOLD, desk.path("hotcold")).unwrap();
            fs::set_permissions(desk.path(""), fs::Permissions::from_mode(0o777)).unwrap();
            let mut run = Command::new("setpriv");
            run.args([
                "--reuid",
                user,
                "--regid",
                user,
                "--clear-groups",
                "./hotcold",
                "run",
                "e.toml",
                "--out",
                "out",
            ]);
            Ended::from(run.current_dir(desk.path("")).output().unwrap()).succeeds();

            let line = |row: &crate::support::Row| {
                assert!(
                    row.number("relative_throughput") > 0.0
                        && row.number("listen_overflows") == 0.0
                );
                let columns = [
                    "sysctl.net.core.somaxconn",
                    "sysctl.net.ipv4.tcp_congestion_control",
                    "variable.size",
                ];
                format!("{} {user}", columns.map(|it| row.text(it)).join(" "))
            };
            assert_eq!(seen(&desk), desk.trials().iter().map(line).collect());
            assert!(seen(&desk).contains(&format!("400 {} 2 {user}", before[1])));
            assert_eq!(seen(&desk).len(), if before[1] == "reno" { 4 } else { 8 });
            let recorded = &desk.manifest()["hosts"][0]["swept_sysctls"]["net.core.somaxconn"];
            assert_eq!([&recorded["400"], &recorded["default"]], ["400", &before[0]]);
            assert_eq!(machine(), before);
        }
    }

    #[test]
    #[ignore = "needs root, iproute2 and perl"]
    fn a_namespace_has_the_machines_other_values_and_counts_its_own_overflows() {
        let server = witness(HOTCOLD, "cat /proc/sys/net/ipv4/tcp_fin_timeout", "");
        let desk = Desk::with(&format!("{BRIEF}{POOL}{server}[sysctl]\nnet.core.somaxconn = 300"));
        let script =
            "ip link set lo up && echo 17 > /proc/sys/net/ipv4/tcp_fin_timeout && exec \"$@\"";
        let mut run = Command::new("unshare");
        run.args(["--net", "sh", "-c", script, "sh", HOTCOLD, "run", "e.toml", "--out", "out"]);
        Ended::from(run.current_dir(desk.path("")).output().unwrap()).succeeds();
        assert_eq!(seen(&desk), ["17".into()].into());

        // A server may accept as fast as the client connects, so overflow a queue that nobody empties.
        desk.write(
            "overflow.pl",
            "use IO::Socket::INET;
            my $deaf = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 300) or die;
            my @peer = (PeerAddr => '127.0.0.1', PeerPort => $deaf->sockport, Blocking => 0);
            my @held = map { IO::Socket::INET->new(@peer) } 1 .. 20;",
        );
        let server = witness(HOTCOLD, "perl overflow.pl", "");
        let sweep = "[sysctl]\nnet.core.somaxconn = [1, 300]";
        desk.write(
            "e.toml",
            format!("{BRIEF}connections = 1\nhot = 1\nbackend = 'mine'\n{server}{sweep}"),
        );
        desk.hotcold(&["run", "e.toml", "--out", "tight", "--set", "repetitions=1"]).succeeds();
        let overflows = Vec::from_iter(
            desk.rows("tight/trials.csv").iter().map(|it| it.number("listen_overflows") > 0.0),
        );
        assert_eq!(overflows, [true, false]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_value_that_cannot_be_set_is_refused_with_its_line() {
        for (line, words) in [
            ("net.core.somaxcon = 1", "did you mean `somaxconn`"),
            ("net.ipv4 = 1", "has no sysctl"),
            ("'net/../../etc/passwd' = 1", "cannot be the name"),
            ("net.ipv4.tcp_available_congestion_control = 'reno'", "read-only"),
            ("net.core.somaxconn = [128, 'many']", "rejects `many`"),
            ("net.ipv4.tcp_congestion_control = 'none'", "use one of: "),
            ("net.ipv4.tcp_rmem = 8192", "but then reports `8192 "),
            ("net.core.netdev_budget = 7", "with `--kernel`"),
            ("vm.swappiness = 7", "does not belong to a network namespace"),
        ] {
            Desk::with(&format!("[sysctl]\n{line}"))
                .run(&["--dry-run"])
                .fails(2, &[words, "e.toml:2"]);
        }
    }
}
