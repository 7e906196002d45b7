//! Enough of the shell's grammar to tell what a script runs from what it only mentions.

use std::{mem, sync::LazyLock};

use regex::Regex;

use crate::adapters::sandbox::WORKSPACE;

/// Scripts inside scripts are followed this far.
const MAX_DEPTH: usize = 4;

pub const SHELLS: &[&str] = &["sh", "bash", "zsh", "dash", "ksh"];

/// Words that only lead up to the program.
const PREFIXES: &[&str] = &[
    "sudo", "env", "exec", "nohup", "time", "timeout", "nice", "if", "then", "elif", "else", "while", "until", "do",
    "!", "{",
];

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let tokens = r#"(?xs) \#[^\n]* | \\\n
        | <<-?[\ \t]*["'\\]?(?<here>\w+)["']?
        | (?<word> (?: (?:[$<]\((?:[^()]|\([^()]*\))*\)) | `[^`]*` | '[^']*' | "(?:\\.|[^"\\])*" | \\[^\n] | [^\s|&;<>()'"\\] )+ )
        | (?<operator> <<< | &?>[>&]? | \|[|&]? | [<&;()\n] )"#;
    Regex::new(tokens).expect("a valid pattern")
});

/// One piece of a word: in single quotes, a substitution, or in double quotes.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let pieces =
        r#"(?xs) \\. | '(?<literal>[^']*)' | [$<]\((?<script>(?:[^()]|\([^()]*\))*)\) | "(?<quoted>(?:\\.|[^"\\])*)""#;
    Regex::new(pieces).expect("a valid pattern")
});

static SUBSTITUTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)\\.|\$\((?<script>(?:[^()]|\([^()]*\))*)\)").expect("a valid pattern"));

/// One program with its arguments, unquoted.
#[derive(Clone, Debug, Default)]
pub struct Command {
    /// Without its folder.
    pub program: String,
    pub arguments: Vec<String>,
    /// The files that it is redirected from, and to.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// It reads what the command before it prints.
    pub is_piped: bool,
    /// An earlier `cd` may have left the workspace.
    pub is_elsewhere: bool,
}

impl Command {
    pub fn is(&self, programs: &[&str]) -> bool {
        programs.contains(&&self.program[..])
    }

    pub fn has(&self, arguments: &[&str]) -> bool {
        self.arguments.iter().any(|argument| arguments.contains(&&argument[..]))
    }

    /// The arguments that are not options.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().map(String::as_str).filter(|argument| !argument.starts_with('-'))
    }

    /// What a shell is given to run with `-c`.
    pub fn inline_script(&self) -> Option<&str> {
        let is_flag = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        let pair = self.arguments.windows(2).find(|pair| self.is(SHELLS) && is_flag(&pair[0]))?;
        Some(&pair[1])
    }

    fn push(&mut self, word: String) {
        let leads_up = PREFIXES.contains(&&word[..])
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        if !self.program.is_empty() {
            self.arguments.push(word);
        } else if !leads_up {
            self.program = file_name(&word).into();
        }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The commands of a script in their order, and then those of the scripts inside it.
pub fn commands(script: &str) -> Vec<Command> {
    read(script, false, 0)
}

fn read(script: &str, mut is_elsewhere: bool, depth: usize) -> Vec<Command> {
    let (mut commands, mut inner, mut command) = (vec![], vec![], Command::default());
    let (mut redirection, mut documents) = ("", vec![]);
    let script = format!("{script}\n");
    let mut rest = &script[..];
    while let Some(token) = TOKEN.captures(rest) {
        rest = &rest[token.get_match().end()..];
        documents.extend(token.name("here").map(|end| end.as_str()));
        if let Some(word) = token.name("word").map(|word| word.as_str()) {
            inner.extend(substitutions(word).into_iter().map(|script| (script.to_owned(), is_elsewhere)));
            let is_descriptor = word.len() == 1 && word.parse::<u8>().is_ok() && rest.starts_with('>');
            match mem::take(&mut redirection) {
                "" if is_descriptor => {}
                "" => command.push(unquoted(word)),
                "<" => command.inputs.push(unquoted(word)),
                "<<<" => {}
                _ => command.outputs.push(unquoted(word)),
            }
        }
        let Some(operator) = token.name("operator").map(|operator| operator.as_str()) else { continue };
        if operator.contains(['<', '>']) {
            redirection = operator;
            continue;
        }
        if operator == "\n" {
            rest = documents.drain(..).fold(rest, after_document);
        }
        // A pipe may go on in the next line.
        if command.program.is_empty() && command.outputs.is_empty() {
            continue;
        }
        inner.extend(command.inline_script().map(|script| (script.to_owned(), is_elsewhere)));
        command.is_elsewhere = is_elsewhere;
        if command.is(&["cd", "pushd"]) {
            let folder = command.operands().next().unwrap_or("~");
            is_elsewhere = !folder.starts_with(WORKSPACE) && (is_elsewhere || folder.starts_with(['/', '~', '$', '.']));
        }
        let next = Command { is_piped: matches!(operator, "|" | "|&"), ..Command::default() };
        commands.push(mem::replace(&mut command, next));
    }
    if depth < MAX_DEPTH {
        commands.extend(inner.iter().flat_map(|(script, is_elsewhere)| read(script, *is_elsewhere, depth + 1)));
    }
    commands
}

/// A here-document is data.
fn after_document<'a>(text: &'a str, end: &str) -> &'a str {
    let lines = text.split_inclusive('\n').take_while(|line| line.trim() != end);
    let rest = &text[lines.map(str::len).sum::<usize>()..];
    rest.split_once('\n').map_or("", |(_, after)| after)
}

fn substitutions(word: &str) -> Vec<&str> {
    let mut scripts = vec![];
    for piece in PIECE.captures_iter(word) {
        let quoted = piece.name("quoted").map_or("", |quoted| quoted.as_str());
        let within = SUBSTITUTION.captures_iter(quoted).filter_map(|found| found.name("script"));
        scripts.extend(piece.name("script").into_iter().chain(within).map(|script| script.as_str()));
    }
    scripts
}

fn unquoted(word: &str) -> String {
    let inside = |piece: &regex::Captures| {
        piece.name("literal").or(piece.name("quoted")).unwrap_or(piece.get_match()).as_str().to_owned()
    };
    PIECE.replace_all(word, inside).into_owned()
}
