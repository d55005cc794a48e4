//! How to ask ab and wrk for a load, and how to read the report of a load tool.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_measurement::metric::{Metric, Topic};
use hotcold_model::Problem;
use hotcold_model::wire::load::Generation;
use hotcold_sys::package::Package;

use crate::scratch::Scratch;

/// What a tool has reported, by the name of the metric.
pub type Metrics = BTreeMap<String, f64>;

/// A load tool that hotcold knows.
pub struct Tool {
    pub name: &'static str,
    pub package: &'static Package,
    /// The tool's arguments. The URL is appended to them.
    pub arguments: fn(&Generation, &Scratch) -> Result<Vec<String>, Problem>,
    pub read: fn(&Scratch) -> Option<Metrics>,
}

pub const AB: Tool = Tool {
    name: "ab",
    package: &Package { executables: &["ab"], debian: "apache2-utils", version_flag: "-V" },
    arguments: ab_arguments,
    read: |scratch| ab_report(&scratch.tail("stdout"), &scratch.tail("percentiles.csv")),
};

pub const WRK: Tool = Tool {
    name: "wrk",
    package: &Package { executables: &["wrk"], debian: "wrk", version_flag: "-v" },
    arguments: wrk_arguments,
    read: last_line,
};

/// A Lua script that prints wrk's results as JSON. It defines only `done`, because any other hook
/// would take wrk off its fast path. wrk counts a late reply both as a request and as a timeout.
const WRK_REPORT: &str = r#"
function done(summary, latency)
  local errors, seconds = summary.errors, summary.duration / 1e6
  local replies = summary.requests - errors.status
  local completed = math.max(0, replies - errors.timeout)
  local metrics = {
    measured_s = seconds, completed = completed, requests_per_s = replies / seconds,
    failed = errors.connect + errors.read + errors.write + errors.status, timed_out = errors.timeout,
  }
  if errors.status == 0 then metrics.bytes_per_s = summary.bytes / seconds end
  if completed > 0 then
    metrics.latency_mean_us, metrics.latency_max_us = latency.mean, latency.max
    for name, percent in pairs({ p50 = 50, p90 = 90, p99 = 99, p999 = 99.9 }) do
      metrics["latency_" .. name .. "_us"] = latency:percentile(percent)
    end
  end
  local fields = {}
  for name, value in pairs(metrics) do fields[#fields + 1] = string.format('"%s":%f', name, value) end
  print("{" .. table.concat(fields, ",") .. "}")
end
"#;

fn whole_seconds(span: Duration) -> u64 {
    span.as_secs_f64().ceil() as u64
}

fn wrk_arguments(generation: &Generation, scratch: &Scratch) -> Result<Vec<String>, Problem> {
    let mut arguments = vec![
        "--threads=1".into(),
        format!("--connections={}", generation.load.hot),
        format!("--duration={}s", whole_seconds(generation.duration)),
        format!("--timeout={}s", whole_seconds(generation.timeout)),
        format!("--script={}", scratch.write("report.lua", WRK_REPORT)?.display()),
    ];
    arguments.extend(
        generation.load.requests_per_connection.map(|_| "--header=Connection: close".into()),
    );
    Ok(arguments)
}

fn ab_arguments(generation: &Generation, scratch: &Scratch) -> Result<Vec<String>, Problem> {
    let seconds = whole_seconds(generation.duration);
    let mut arguments = vec![
        "-qr".into(),
        format!("-c{}", generation.load.hot),
        format!("-s{}", whole_seconds(generation.timeout)),
        format!("-t{seconds}"),
        // This must come after -t, which sets a limit of 50,000 requests. The count is capped,
        // because ab reserves 32 bytes for each request.
        format!("-n{}", (seconds * 1_000_000).min(100_000_000)),
        format!("-e{}", scratch.write("percentiles.csv", "")?.display()),
    ];
    if generation.load.requests_per_connection.is_none() {
        arguments.push("-k".into());
    }
    Ok(arguments)
}

/// The number that follows `start` on the first line that begins with it.
fn after(text: &str, start: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(start))?.split_whitespace().next()?.parse().ok()
}

/// How many of the requests that ab calls complete got no good reply, and how many connects failed.
///
/// ab's own total is of no use. It counts a reset up to three times, and every reply whose length
/// differs from the first. `-l` would end the latter, but the length is also ab's only sign of a
/// connection that closed before its reply was whole.
fn ab_failures(report: &str) -> (f64, f64) {
    let count = |start: &str| after(report, start).unwrap_or(0.0);
    let causes = report.lines().find_map(|line| line.trim().strip_prefix("(Connect:"));
    let causes = format!("Connect:{}", causes.unwrap_or_default().replace(", ", "\n"));
    let [connects, resets, unlike] =
        ["Connect:", "Receive:", "Length:"].map(|cause| after(&causes, cause).unwrap_or(0.0));
    let (ended, kept_alive, errors) =
        (count("Complete requests:"), count("Keep-Alive requests:"), count("Non-2xx responses:"));
    let (first_bytes, closed) = (count("Document Length:"), ended - kept_alive);
    let others = ended - unlike + count("Concurrency Level:");
    let broken = match kept_alive > 0.0 {
        // ab took its length from a request without a reply, so it is the good ones that differ. A
        // reset has that effect after one good reply too.
        _ if first_bytes == 0.0 && unlike > errors => {
            (ended - unlike - resets.min(1.0)).min(closed) + errors
        }
        // A reply that left its connection open was whole.
        true if unlike - errors <= closed => unlike,
        // They had no body, if the other replies and those in flight account for every byte.
        false if count("HTML transferred:") <= others * first_bytes => unlike,
        _ => 0.0,
    };
    let is_silent = after(report, "Total transferred:") == Some(0.0);
    (if is_silent { ended } else { broken.max(resets + errors).min(ended) }, connects)
}

fn ab_report(report: &str, percentiles: &str) -> Option<Metrics> {
    let (seconds, ended) =
        (after(report, "Time taken for tests:")?, after(report, "Complete requests:")?);
    let (bad, unconnected) = ab_failures(report);
    let (completed, failed) = (ended - bad, bad + unconnected);
    let latency =
        |percent: &str| after(percentiles, percent).filter(|_| completed > 0.0).map(|ms| ms * 1e3);
    let metrics = [
        ("measured_s", Some(seconds)),
        ("completed", Some(completed)),
        ("failed", Some(failed)),
        ("requests_per_s", Some(completed / seconds)),
        (
            "bytes_per_s",
            after(report, "Total transferred:")
                .filter(|_| failed == 0.0)
                .map(|bytes| bytes / seconds),
        ),
        ("latency_p50_us", latency("50,")),
        ("latency_p90_us", latency("90,")),
        ("latency_p99_us", latency("99,")),
        ("latency_max_us", latency("100,")),
    ];
    Some(
        metrics
            .into_iter()
            .filter_map(|(name, value)| {
                Some((name.to_owned(), value.filter(|value| value.is_finite())?))
            })
            .collect(),
    )
}

/// The metrics in the JSON object on the last line of a tool's output. Only load metrics are
/// accepted, because hotcold measures the server and the pool itself.
pub fn last_line(scratch: &Scratch) -> Option<Metrics> {
    let output = scratch.tail("stdout");
    // A progress line may end in a bare carriage return, and Python prints NaN, which JSON lacks.
    let line = output.split(['\n', '\r']).rfind(|line| !line.trim().is_empty())?;
    let line = &["-Infinity", "Infinity", "NaN"]
        .iter()
        .fold(line.to_owned(), |line, word| line.replace(word, "null"));
    let object: serde_json::Map<String, serde_json::Value> = serde_json::from_str(line).ok()?;
    let metric = |(key, value): (&String, &serde_json::Value)| {
        // The time to settle marks a trial of hotcold's own client, which has a histogram.
        let is_of_tool = |it: &Metric| it.topic() == Topic::Load && *it != Metric::SettlingS;
        let metric = Metric::parse(key).ok().filter(is_of_tool)?;
        Some((metric.name().to_owned(), value.as_f64().filter(|value| *value >= 0.0)?))
    };
    Some(object.iter().filter_map(metric).collect())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    #[ignore = "needs wrk"]
    fn a_reply_that_is_too_late_for_wrk_is_counted_once() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            // wrk first tries the address with a connection that sends nothing.
            let asks = |mut stream: &TcpStream| stream.read(&mut [0; 1024]).is_ok_and(|n| n > 0);
            let mut stream = listener.incoming().flatten().find(|it| asks(it)).unwrap();
            std::thread::sleep(Duration::from_millis(1200));
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
            stream
        });
        let scratch = Scratch::new().unwrap();
        let mut wrk = std::process::Command::new(WRK.package.find().unwrap());
        wrk.args(["-t1", "-c1", "-d3s", "--timeout=1s", "-s"]);
        let output = wrk.arg(scratch.write("report.lua", WRK_REPORT).unwrap()).arg(url).output();
        scratch.write("stdout", output.unwrap().stdout).unwrap();
        let metrics = (WRK.read)(&scratch).unwrap();
        assert_eq!((metrics["completed"], metrics["timed_out"]), (0.0, 1.0));
        server.join().unwrap();
    }

    /// What the server does with every fourth request.
    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Oddity {
        OtherLength,
        LastReply,
        ErrorPage,
        Close,
        CloseFromFirst,
        Reset,
        HalfReply,
    }

    fn serve_oddly(listener: &TcpListener, oddity: Oddity, keeps_alive: bool, requests: u32) {
        let mut open = None;
        for number in 1..=requests {
            let mut stream = open.take().unwrap_or_else(|| listener.accept().unwrap().0);
            let odd =
                ((number + u32::from(oddity == Oddity::CloseFromFirst)) % 4 == 2).then_some(oddity);
            // Closing with input unread sends a reset.
            let wanted = if odd == Some(Oddity::Reset) { 1 } else { 1024 };
            assert!(stream.read(&mut [0; 1024][..wanted]).unwrap() > 0);
            let (status, length, body) = match odd {
                Some(Oddity::Close | Oddity::CloseFromFirst | Oddity::Reset) => continue,
                Some(Oddity::OtherLength) => (200, 2, "ab"),
                Some(Oddity::ErrorPage) => (500, 2, "no"),
                Some(Oddity::HalfReply) => (200, 4, "ab"),
                Some(Oddity::LastReply) | None => (200, 4, "abcd"),
            };
            let stays = keeps_alive && odd != Some(Oddity::LastReply);
            let option = if stays { "keep-alive" } else { "close" };
            let reply = format!(
                "HTTP/1.1 {status} X\r\nConnection: {option}\r\nContent-Length: {length}\r\n\r\n{body}"
            );
            stream.write_all(reply.as_bytes()).unwrap();
            open = (stays && body.len() == length).then_some(stream);
        }
    }

    #[test]
    #[ignore = "needs ab"]
    fn ab_counts_each_failure_once_and_no_whole_reply_as_one() {
        use Oddity::*;
        let both = [
            (OtherLength, 0),
            (LastReply, 0),
            (ErrorPage, 25),
            (Close, 25),
            (CloseFromFirst, 25),
            (Reset, 25),
        ];
        let cases = both.into_iter().flat_map(|case| [(case, true), (case, false)]);
        for ((oddity, failed), keeps_alive) in cases.chain([((HalfReply, 25), true)]) {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut ab = std::process::Command::new(AB.package.find().unwrap());
            ab.args(["-qr", "-n100"]).args(keeps_alive.then_some("-k"));
            ab.arg(format!("http://{}/", listener.local_addr().unwrap()));
            let output = std::thread::scope(|scope| {
                scope.spawn(|| serve_oddly(&listener, oddity, keeps_alive, 100));
                ab.output().unwrap().stdout
            });
            let report = String::from_utf8(output).unwrap();
            let metrics = ab_report(&report, "").unwrap();
            assert_eq!(
                [metrics["completed"], metrics["failed"]],
                [100 - failed, failed].map(f64::from),
                "{oddity:?}: {report}"
            );
        }
    }

    #[test]
    fn error_replies_are_taken_out_of_abs_throughput() {
        let report = "Time taken for tests:   2.000 seconds\nComplete requests:      1000\nFailed requests:        30\n\
                      (Connect: 0, Receive: 10, Length: 10, Exceptions: 10)\n\
                      Non-2xx responses:      190\nTotal transferred:      5000 bytes\n";
        let metrics =
            ab_report(report, "Percentage served,Time in ms\n5,0.1\n50,0.250\n100,9.000\n")
                .unwrap();
        assert_eq!(
            (metrics["requests_per_s"], metrics["failed"], metrics["latency_p50_us"]),
            (400.0, 200.0, 250.0)
        );
        assert!(!metrics.contains_key("bytes_per_s"));
    }
}
