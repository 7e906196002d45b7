use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Write},
};

use anyhow::Result;
use serde::Serialize;

use super::{colour, progress};
use crate::{
    base::{Trouble, sentence, text},
    pipeline::verify::Grade,
    workflows::eval::Decision,
};

#[derive(Clone, Copy)]
pub enum Status {
    Good = 0,
    Negative = 1,
    Fault = 2,
    Inconclusive = 3,
}

impl From<Decision> for Status {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Ship => Self::Good,
            Decision::Block => Self::Negative,
            Decision::Inconclusive => Self::Inconclusive,
        }
    }
}

impl Status {
    pub fn good_if(good: bool) -> Self {
        if good { Self::Good } else { Self::Negative }
    }

    pub fn of(grade: Grade) -> Self {
        match grade {
            Grade::Verified | Grade::Unproven => Self::Good,
            Grade::Flagged | Grade::Rejected => Self::Negative,
            Grade::Error => Self::Fault,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the result in the form that was asked for. Words hold other people's text, so they lose all that a
    /// terminal would act on.
    pub fn show(self, data: &impl Serialize, words: &impl Display, status: Status) -> Result<Status> {
        if self.json {
            write(|out| serde_json::to_writer_pretty(&mut *out, data).map_err(io::Error::from).and(writeln!(out)))?;
        } else {
            let words = text::printable(words.to_string().trim_matches('\n').trim_end());
            write_exactly(|out| writeln!(out, "{}", colour::painted(&words, &io::stdout())))?;
        }
        Ok(status)
    }
}

/// For patches, payloads and other data: a file or a pipe gets every byte, and a terminal only what it would show.
pub fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if !io::stdout().is_terminal() {
        return write_exactly(content);
    }
    let mut bytes = vec![];
    content(&mut bytes)?;
    write_exactly(|out| out.write_all(text::printable(&String::from_utf8_lossy(&bytes)).as_bytes()))
}

/// A reader such as `head` may leave early, and that is no error.
fn write_exactly(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    progress::end();
    let mut out = BufWriter::new(io::stdout().lock());
    match content(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn complain(error: &anyhow::Error) {
    progress::end();
    if let Some(output) = Trouble::of(error).output.filter(|output| !output.is_empty()) {
        eprintln!("{}\n", text::printable(&output));
    }
    eprintln!("{}", colour::painted(&text::printable(&format!("error: {}", sentence(error))), &io::stderr()));
}
