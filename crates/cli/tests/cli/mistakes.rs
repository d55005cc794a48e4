//! Bad input exits with 2 before anything starts, and reports its location, cause and remedy.

use crate::support::Desk;

#[test]
fn each_mistake_names_its_line_and_its_remedy() {
    let long = format!("{:?}", (1..=3000).collect::<Vec<_>>());
    let explosion = format!(
        "connections = {long}\nresponse_bytes = {long}\nopen_files = {long}\npipeline = [1, 2]"
    );
    let mistakes: &[(&str, usize, &str)] = &[
        ("conections = 10", 1, "did you mean `connections`?"),
        ("hot = 1\nbackend = [\"select\",\n  \"epol\"]", 3, "did you mean `epoll`?"),
        ("[[figure]]\nx = \"hot\"\ny = \"request_per_s\"", 3, "did you mean `requests_per_s`?"),
        ("[[figure]]\nseries = \"backends\"", 2, "did you mean `backend`?"),
        ("[[case]]\nhot = 1\n[[case]]\nplacement = \"frist\"", 4, "did you mean `first`?"),
        ("[[figure]]\nx = \"hot\"\nrepetitions = 3", 3, "move it above"),
        ("hot = 0.05", 1, "\"5%\" or \"0.05%\""),
        ("hot = \"150%\"", 1, "up to 100%"),
        ("hot = 1%", 1, "in quotes"),
        ("connections = -5", 1, "from 1 to 10,000,000"),
        ("repetitions = 0", 1, "from 1 to 10,000"),
        ("repetitions = [1, 2]", 1, "one value"),
        ("duration = 400", 1, "has no unit"),
        ("\nhot = []", 2, "empty"),
        ("connections = 10\nhot = [5, 11]", 2, "do not fit in a pool of 10"),
        ("cold = 10\nhot = \"1%\"", 2, "needs a hot count"),
        ("cold = 10\nconnections = 20", 2, "keep one"),
        ("hot = 1\nHot = 2", 2, "given twice"),
        ("backend = \"select\"\nbaseline = \"poll\"", 2, "not measured"),
        ("hot = 1\ncold = [5, 10]\nbaseline = { cold = 0 }", 3, "not measured"),
        ("backend = \"control\"", 1, "no backend to copy"),
        (&explosion, 3, "more than 10,000 points"),
        ("backend = \"nginx\"\nwork = \"2us\"", 2, "built-in backend"),
        ("generator = \"ab\"\nrate = 100", 2, "ab cannot offer a rate"),
        ("backend = \"apache-event\"\ntransport = \"pipe\"", 2, "cannot serve over pipe"),
        ("arrivals = \"uniform\"", 1, "needs a `rate`"),
        ("[server.mine]\ncommand = \"./mine --port {port}\"", 2, "a command is a list"),
        ("[server.mine]\ncommand = [\"./mine\"]", 1, "{port}"),
        ("[server.poll]\ncommand = [\"./mine\", \"{port}\"]", 1, "is taken"),
    ];
    for (source, line, words) in mistakes {
        let desk = Desk::with(source);
        desk.run(&[]).fails(2, &[&format!("e.toml:{line}:"), words]);
        assert!(!desk.path("out").exists());
    }
}

#[test]
fn a_mistake_outside_the_file_names_its_own_place() {
    let desk = Desk::new();
    desk.hotcold(&["run", "--set", "hto=1%"]).fails(2, &["--set hto", "did you mean `hot`?"]);
    desk.hotcold(&["run", "--set", "hot"]).fails(2, &["KEY=VALUE"]);
    desk.hotcold(&["run", "--set", "cold=2,000"]).fails(2, &["write 2000"]);
    desk.hotcold(&["run", "quik"]).fails(2, &["did you mean `quick`?"]);
    desk.hotcold(&["run", "absent.toml"]).fails(2, &["cannot read absent.toml"]);
    desk.hotcold(&["serve", "--backend", "selct"]).fails(2, &["did you mean `select`?"]);
    desk.hotcold(&["plot", "."]).fails(2, &["not a run"]);
    desk.write("wide.toml", b"\xff\xfeh\0o\0t\0");
    desk.hotcold(&["run", "wide.toml"]).fails(2, &["UTF-8"]);
    desk.write("huge.toml", "#".repeat(2 << 20));
    desk.hotcold(&["run", "huge.toml"]).fails(2, &["over 1 MiB"]);
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let plan = |source: &str| Desk::with(source).run(&["--dry-run"]).succeeds().stdout;
    let tidy = plan(
        "backend = [\"select\", \"poll\"]\nhot = [\"1%\", 40]\nresponse_bytes = [512, 1024]\n",
    );
    let untidy = "\u{feff}Backend = [\"SELECT\", \" Poll\"]\r\nhot = [\"1 %\", \"40\", 20]\r\nresponse-bytes = [512.0, \"1 KiB\"]";
    assert_eq!(plan(untidy), tidy);
    assert!(tidy.contains("8 points x 5 repetitions"), "{tidy}");
}

#[test]
fn a_shown_experiment_plans_as_the_built_in_one() {
    let desk = Desk::new();
    assert!(desk.hotcold(&["list"]).succeeds().stdout.contains("ruan-2003"));
    desk.write("copy.toml", desk.hotcold(&["show", "quick"]).succeeds().stdout);
    let plan = |name| {
        desk.hotcold(&["run", name, "--dry-run", "--set", "connections=100"]).succeeds().stdout
    };
    assert_eq!(plan("copy.toml"), plan("quick"));
    assert!(!desk.path("results").exists());
}
