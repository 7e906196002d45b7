//! `backup` and `restore`.

use std::{
    fs::File,
    io::{self, BufReader, IsTerminal, Seek},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use askama::Template;

use super::output::{Output, Status};
use crate::{
    adapters::store::backup::{self, Contents},
    base::{config::Settings, text},
};

#[derive(clap::Args)]
pub struct Backup {
    /// A new file, or - for stdout
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    /// What `backup` wrote, or - for stdin
    file: PathBuf,
    /// Only check that the file is whole
    #[arg(long)]
    check: bool,
}

#[derive(Template)]
#[template(path = "backup.txt")]
struct Summary<'a> {
    done: &'a str,
    contents: &'a Contents,
}

impl Summary<'_> {
    fn rows(&self) -> String {
        text::count(self.contents.tables.values().sum(), "row")
    }
}

fn is_stream(file: &Path) -> bool {
    file == Path::new("-")
}

impl Backup {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        if is_stream(&self.file) {
            ensure!(!io::stdout().is_terminal(), "a backup is not text; name a file, or redirect the output");
            let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let contents = &backup::backup(&settings, stdout).await?;
            tracing::info!("{}", Summary { done: "Backed up", contents });
            return Ok(Status::Good);
        }
        let (file, name) = (std::path::absolute(&self.file)?, self.file.display());
        ensure!(file.symlink_metadata().is_err(), "{name} exists, and a backup replaces nothing; name a new file");
        let folder = file.parent().context("name a file")?;
        let cannot_write = || format!("cannot write {name}");
        // Only its owner can read it, and it gets its name once it is whole and on disk.
        let mut partial =
            tempfile::Builder::new().prefix(".partial-").tempfile_in(folder).with_context(cannot_write)?;
        let contents = &backup::backup(&settings, partial.as_file_mut()).await?;
        partial.as_file().sync_all().with_context(cannot_write)?;
        partial.persist_noclobber(&file).map_err(|failure| failure.error).with_context(cannot_write)?;
        File::open(folder)?.sync_all()?;
        output.show(contents, &Summary { done: "Backed up", contents }, Status::Good)
    }
}

impl Restore {
    pub async fn run(self, settings: Settings, output: Output) -> Result<Status> {
        let mut file = match is_stream(&self.file) {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?,
        };
        ensure!(!file.is_terminal(), "name a file, or redirect the input");
        if self.check {
            let contents = &backup::check(BufReader::new(file)).await?;
            return output.show(contents, &Summary { done: "Checked", contents }, Status::Good);
        }
        // A fault would be rolled back in any case, but this finds it sooner, and before a database is created.
        if file.metadata()?.is_file() {
            backup::check(BufReader::new(&file)).await?;
            file.rewind()?;
        }
        let contents = &backup::restore(&settings, BufReader::new(file)).await?;
        output.show(contents, &Summary { done: "Restored", contents }, Status::Good)
    }
}
