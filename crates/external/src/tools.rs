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

fn ab_report(report: &str, percentiles: &str) -> Option<Metrics> {
    let after = |text: &str, start: &str| -> Option<f64> {
        text.lines()
            .find_map(|line| line.strip_prefix(start))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let (seconds, ended) =
        (after(report, "Time taken for tests:")?, after(report, "Complete requests:")?);
    // ab counts error replies and broken ones as complete.
    let failed =
        after(report, "Failed requests:")? + after(report, "Non-2xx responses:").unwrap_or(0.0);
    let completed = (ended - failed).max(0.0);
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
        let metric = Metric::parse(key).ok().filter(|metric| metric.topic() == Topic::Load)?;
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

    #[test]
    fn error_replies_are_taken_out_of_abs_throughput() {
        let report = "Time taken for tests:   2.000 seconds\nComplete requests:      1000\nFailed requests:        10\n\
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
