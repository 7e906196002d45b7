//! Each command, page and API route on a large input, on a tenth of it, and on a hundredth.

mod checkouts;
mod records;
mod tasks;

use std::{env, path::Path};

use serde_json::Value;

use crate::{
    process::{Service, Usage, measured, ours},
    support::{
        Ran,
        server::{Stage, client},
    },
};

/// Ten times the input may take this many times as much, which allows for noise and for `n log n`.
const FAIR_GROWTH: f64 = 15.0;
const NOISE_SECONDS: f64 = 0.005;
const TOKEN: &str = "token";

pub async fn run(wanted: &dyn Fn(&str) -> bool) {
    let inputs: [(_, _, usize); _] = [
        ("repository", "files", 100_000),
        ("report", "tests", 50_000),
        ("diff", "changed files", 5000),
        ("deliveries", "deliveries", 1_000_000),
        ("fixes", "fixes", 100_000),
        ("tasks", "tasks", 10_000),
    ];
    let shrink: usize = env::var("SHRINK").map_or(1, |divisor| divisor.parse().expect("SHRINK is a number"));
    for (input, unit, largest) in inputs.into_iter().filter(|(input, ..)| wanted(&format!("large/{input}"))) {
        let (sizes, mut sheets) = ([100, 10, 1].map(|divisor| (largest / shrink / divisor).max(2)), vec![]);
        for size in sizes {
            eprintln!("{size} {unit}");
            let mut sheet = Sheet::default();
            match input {
                "repository" => checkouts::repository(&mut sheet, size).await,
                "report" => checkouts::report(&mut sheet, size).await,
                "diff" => checkouts::diff(&mut sheet, size).await,
                "deliveries" => records::deliveries(&mut sheet, size).await,
                "fixes" => records::fixes(&mut sheet, size).await,
                _ => tasks::run(&mut sheet, size).await,
            }
            sheets.push(sheet);
        }
        println!("\n{:64}{}", "", sizes.map(|size| format!("{:>34}", format!("{size} {unit}"))).concat());
        for (row, (name, large)) in sheets[2].0.iter().enumerate() {
            let (_, tenth) = sheets[1].0[row];
            let is_fair = large.seconds <= FAIR_GROWTH * tenth.seconds.max(NOISE_SECONDS)
                && large.mebibytes <= FAIR_GROWTH * tenth.mebibytes;
            let cells: String = sheets.iter().map(|sheet| cell(sheet.0[row].1)).collect();
            println!("{name:64.64}{cells}{}", if is_fair { "" } else { "  GROWS FASTER" });
        }
    }
}

fn cell(Usage { seconds, cpu_seconds, mebibytes }: Usage) -> String {
    format!("{seconds:10.3} s {cpu_seconds:7.2} CPU {mebibytes:5.0} MiB")
}

/// What each thing used, on one input.
#[derive(Default)]
struct Sheet(Vec<(String, Usage)>);

impl Sheet {
    fn note(&mut self, name: &str, usage: Usage) {
        eprintln!("  {name:64.64}{}", cell(usage));
        self.0.push((name.into(), usage));
    }

    /// A negative or inconclusive result is a result too, but a fault is none.
    async fn command(&mut self, folder: &Path, line: &str) -> Ran {
        let (usage, ran) = measured(&ours(line, folder)).await;
        assert!([0, 1, 3].contains(&ran.code), "{line}: {}", ran.stderr);
        self.note(line, usage);
        ran
    }

    async fn commands(&mut self, folder: &Path, lines: &[&str]) {
        for line in lines {
            self.command(folder, line).await;
        }
    }

    /// Each page, and then its JSON.
    async fn pages(&mut self, (stage, service): (&Stage, &Service), pages: &[&str]) {
        for page in pages {
            let is_overview = page.split('?').next() == Some("/");
            let api = if is_overview { page.replacen('/', "/api/overview", 1) } else { format!("/api{page}") };
            self.get((stage, service), page).await;
            self.get((stage, service), &api).await;
        }
    }

    async fn get(&mut self, (stage, service): (&Stage, &Service), path: &str) {
        self.request(service, &format!("GET {path}"), client().get(format!("{}{path}", stage.url))).await;
    }

    async fn post(&mut self, (stage, service): (&Stage, &Service), path: &str, fields: Value) {
        let request = client().post(format!("{}{path}", stage.url)).json(&fields);
        self.request(service, &format!("POST {path}"), request).await;
    }

    async fn request(&mut self, service: &Service, name: &str, request: reqwest::RequestBuilder) {
        let ask = async {
            let response = request.bearer_auth(TOKEN).send().await.unwrap();
            (response.status(), response.text().await.unwrap())
        };
        let (usage, (status, body)) = service.during(ask).await;
        assert!(status.is_success(), "{name}: {status} {body}");
        self.note(name, usage);
    }
}

async fn serve(stage: &mut Stage) -> Service {
    stage.env.push(("AGENT_FIX_API_TOKEN", TOKEN.into()));
    Service::on(stage).await
}

/// A word of a made-up language, in which a few are common and most are rare.
fn word(random: &mut fastrand::Rng) -> String {
    let mut letters = fastrand::Rng::with_seed(50_000_f64.powf(random.f64()) as u64);
    (0..letters.usize(3..10)).map(|_| letters.lowercase()).collect()
}
