//! What the program says of itself: examples in its help, completions, and the schemas of its files.

use anyhow::Result;
use clap::{Command, CommandFactory, FromArgMatches, builder::Styles};
use clap_complete::Shell;

use super::{
    Cli,
    output::{self, Status},
};
use crate::base::config::FileKind;

/// Paragraphs of a comment and a command line, which says whose example it is.
const EXAMPLES: &str = include_str!("../../../templates/terminal/examples.txt");
/// The program's own help has the first few.
const FIRST_STEPS: usize = 4;

#[derive(clap::Subcommand)]
pub enum Reference {
    /// Print a script that has a shell complete commands and options
    Completions {
        /// The shell that is to read it
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the JSON Schema of a file, for an editor to check and complete it by
    Schema {
        /// The kind of file
        #[arg(ignore_case = true)]
        file: FileKind,
    },
}

impl Reference {
    pub fn print(self) -> Result<Status> {
        let content = match self {
            Self::Completions { shell } => {
                let mut script = vec![];
                clap_complete::generate(shell, &mut Cli::command(), "agent-fix", &mut script);
                // For Bash, clap_complete 4.6 spells the hyphen in our name in two ways, and then knows no subcommand.
                String::from_utf8(script)?.replace("agent__subcmd__fix", "agent__fix")
            }
            Self::Schema { file } => format!("{:#}\n", file.schema()),
        };
        output::write(|out| out.write_all(content.as_bytes())).map(|()| Status::Good)
    }
}

/// Exits when the arguments are wrong, or ask for help.
pub(super) fn parse() -> Cli {
    let matches = with_examples(Cli::command(), &[]).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn with_examples(command: Command, parents: &[&str]) -> Command {
    let name = command.get_name().to_owned();
    let path = [parents, &[&name]].concat();
    let is_its = |example: &&str| {
        example.lines().last().is_some_and(|line| line.split(' ').take(path.len()).eq(path.iter().copied()))
    };
    let examples =
        EXAMPLES.split("\n\n").filter(is_its).take(if parents.is_empty() { FIRST_STEPS } else { usize::MAX });
    let examples: String = examples.map(|example| format!("\n  {}\n", example.trim().replace('\n', "\n  "))).collect();
    let (header, rest) = (*Styles::default().get_header(), command.get_after_help().cloned().unwrap_or_default());
    let help = format!("{header}Examples:{header:#}{examples}\n{rest}");
    command.after_help(help.trim_end().to_owned()).mut_subcommands(|inner| with_examples(inner, &path))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// The words that a shell would pass.
    fn words(line: &str) -> Vec<&str> {
        let word = regex::Regex::new(r"'[^']*'|\S+").unwrap();
        let words = word.find_iter(line).map(|word| word.as_str()).take_while(|word| !matches!(*word, ">" | "|"));
        words.map(|word| word.trim_matches('\'')).collect()
    }

    #[test]
    fn every_command_has_examples_that_parse_and_explains_each_argument() {
        let mut commands = vec![with_examples(Cli::command(), &[])];
        while let Some(command) = commands.pop() {
            let (name, help) = (command.get_name(), command.get_after_help().unwrap().to_string());
            let lines: Vec<_> = help.lines().filter(|line| line.starts_with("  agent-fix ")).collect();
            assert!(!lines.is_empty(), "give `{name}` an example in templates/terminal/examples.txt");
            for line in lines {
                Cli::try_parse_from(words(line)).unwrap_or_else(|error| panic!("{line}: {error}"));
            }
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "`{name}` does not explain `{}`", argument.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
