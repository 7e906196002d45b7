//! `eval export`: an experiment as files, or sent to another tool.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::output::{self, Output, Status};
use crate::{
    adapters::store::Store,
    base::{config::Settings, text},
    workflows::export::{Ledger, Stored, atif, langsmith, otlp, rows},
};

#[derive(Args)]
pub struct Export {
    /// The experiment
    name: String,
    /// What to write or send
    #[arg(long, ignore_case = true, default_value = "jsonl")]
    format: Format,
    /// The file to write; for ATIF a folder, unless it ends in .jsonl [default: print it]
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// Send LangSmith the hidden tests and reference patches too
    #[arg(long)]
    with_references: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// The ledger, as `eval import` reads it
    Jsonl,
    /// The same for a spreadsheet
    Csv,
    /// The patches, as SWE-bench reads them
    Predictions,
    /// The traces, as Harbor's trajectories
    Atif,
    /// Send the dataset, experiment, traces and feedback to LangSmith
    Langsmith,
    /// Send the traces to an OpenTelemetry receiver
    Otlp,
}

impl Export {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let Self { name, format, out, with_references } = self;
        let is_sent = matches!(format, Format::Langsmith | Format::Otlp);
        ensure!(!is_sent || out.is_none(), "this format is sent, not written; leave out --out");
        ensure!(!with_references || format == Format::Langsmith, "--with-references goes with --format langsmith");
        let store = Store::open(&settings).await?;
        let ledger = Ledger::open(&store, &name).await?;
        ensure!(
            ledger.attempts > 0 || !matches!(format, Format::Predictions | Format::Atif),
            "`{name}` has outcomes but no patches or traces; only `eval run` and `gate` keep those"
        );

        let off = |table: &str| format!("exporting there is off; add [export.{table}] to the server settings");
        let all = ledger.counts.scheduled;
        let (written, to) = match format {
            Format::Langsmith => {
                let to = settings.export.langsmith.as_ref().with_context(|| off("langsmith"))?;
                let name = langsmith::send(to, &ledger, with_references).await?;
                (Written::rows(all), format!("the LangSmith experiment {name}"))
            }
            Format::Otlp => {
                otlp::send(settings.export.otlp.as_ref().with_context(|| off("otlp"))?, &ledger).await?;
                (Written::rows(all), "the OTLP receiver".into())
            }
            Format::Jsonl if output.json && out.is_none() => return print_object(&ledger).await.map(|()| Status::Good),
            _ => {
                let written = write(&ledger, format, Sink::open(out.as_deref(), format)?).await?;
                let Some(out) = out else { return Ok(Status::good_if(written.left_out.is_empty())) };
                (written, out.display().to_string())
            }
        };
        let said = format!("Exported {} to {to}.", text::count(written.rows, "row"));
        let mut data = json!(ledger.counts);
        for (field, value) in
            [("exported", json!(written.rows)), ("left_out", json!(written.left_out)), ("to", json!(to))]
        {
            data[field] = value;
        }
        output.show(&data, &said, Status::good_if(written.left_out.is_empty()))
    }
}

struct Written {
    rows: usize,
    /// The tasks with a patch that JSON cannot hold.
    left_out: Vec<String>,
}

impl Written {
    fn rows(rows: usize) -> Self {
        Self { rows, left_out: vec![] }
    }
}

async fn write(ledger: &Ledger<'_>, format: Format, mut sink: Sink<'_>) -> Result<Written> {
    let line = |value: Value| format!("{value}\n").into_bytes();
    if format == Format::Csv {
        sink.put("", &rows::csv_heading()?)?;
    }
    let (mut pages, mut written) = (ledger.pages(), Written::rows(0));
    while let Some(page) = pages.read().await? {
        for row in &page {
            let content = match format {
                Format::Csv => Some(rows::csv_row(row)?),
                Format::Predictions | Format::Atif => {
                    let Some(stored) = Stored::of_row(ledger.store, row).await? else { continue };
                    match format {
                        Format::Atif => Some(line(atif::trajectory(row, &stored))),
                        _ => rows::prediction(&ledger.experiment, row, &stored).map(line),
                    }
                }
                _ => Some(line(rows::record(row))),
            };
            if let Some(content) = content {
                sink.put(&atif::file_name(row), &content)?;
                written.rows += 1;
            } else {
                tracing::warn!("leaving out {}: its patch is not UTF-8", text::headline(&row.task, 200));
                written.left_out.push(row.task.clone());
            }
        }
    }
    Ok(written)
}

/// The counts and the rows, without ever holding them all.
async fn print_object(ledger: &Ledger<'_>) -> Result<()> {
    let counts = json!(ledger.counts).to_string();
    output::write(|out| write!(out, "{},\"rows\":[", counts.trim_end_matches('}')))?;
    let (mut pages, mut separator) = (ledger.pages(), "");
    while let Some(page) = pages.read().await? {
        let records: Vec<_> = page.iter().map(|row| rows::record(row).to_string()).collect();
        output::write(|out| write!(out, "{separator}\n{}", records.join(",\n")))?;
        separator = ",";
    }
    output::write(|out| writeln!(out, "\n]}}"))
}

enum Sink<'a> {
    Stdout,
    File(&'a Path, File),
    Folder(&'a Path),
}

impl<'a> Sink<'a> {
    fn open(out: Option<&'a Path>, format: Format) -> Result<Self> {
        let Some(path) = out else { return Ok(Self::Stdout) };
        if format != Format::Atif || path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("jsonl")) {
            return Ok(Self::File(path, File::create(path).with_context(|| cannot_write(path))?));
        }
        fs::create_dir_all(path).with_context(|| cannot_write(path))?;
        Ok(Self::Folder(path))
    }

    /// Only a folder has a use for the name.
    fn put(&mut self, name: &str, content: &[u8]) -> Result<()> {
        match self {
            Self::Stdout => output::write(|out| out.write_all(content)),
            Self::File(path, file) => file.write_all(content).with_context(|| cannot_write(path)),
            Self::Folder(path) => fs::write(path.join(name), content).with_context(|| cannot_write(path)),
        }
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; check --out", path.display())
}
