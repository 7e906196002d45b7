//! Progress on stderr: a line for each step. On a terminal a spinner stays below them, which becomes a bar once a
//! line begins with a count such as `[3/40]`.

use std::{
    io::{self, Write},
    sync::LazyLock,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::text;

/// A command that is done by then shows no spinner.
const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// It draws nothing unless stderr is a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(|| ProgressBar::no_length().with_style(style("{spinner} {elapsed}")));

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template").progress_chars("━╸ ")
}

/// Starts the spinner, and returns what the log is to be written to so that it stays above that.
pub fn above<W: Write>(stderr: fn() -> W) -> impl Fn() -> Lines<W> {
    tokio::spawn(async {
        tokio::time::sleep(PATIENCE).await;
        if !BAR.is_hidden() && !BAR.is_finished() {
            BAR.enable_steady_tick(TICK);
        }
    });
    move || Lines(stderr())
}

/// Makes way for the result.
pub fn end() {
    if !BAR.is_finished() {
        BAR.finish_and_clear();
    }
}

/// Takes whole lines.
pub struct Lines<W>(W);

impl<W: Write> Write for Lines<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let line = text::printable(&String::from_utf8_lossy(bytes));
        if let Some((done, all)) = count(&line) {
            BAR.set_style(style("{spinner} {elapsed} [{bar:30}] {pos}/{len}, about {eta} left"));
            BAR.set_length(all);
            BAR.set_position(done);
        }
        BAR.suspend(|| self.0.write_all(line.as_bytes())).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn count(line: &str) -> Option<(u64, u64)> {
    let (done, all) = line.strip_prefix('[')?.split_once(']')?.0.split_once('/')?;
    done.parse().ok().zip(all.parse().ok())
}
