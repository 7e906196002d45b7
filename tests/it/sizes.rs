//! Input far past each limit of size or nesting that the docs state, with too little memory to hold it.
//! The limits on what a sandbox may use are in `limits`.

use std::{fs::File, process::Stdio};

use agent_fix::entry::demo::sample::NAME;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::{Child, Command},
};

use crate::support::{
    CURE, Checkout, FIX, NEW_TEST, Ran, VERIFY, bash, honest_work, say,
    server::{Stage, client},
};

const MEGABYTES: usize = 200;
/// Of the processor's time, which other work on the machine does not add to.
const SECONDS: u32 = 10;
const DEPTH: usize = 200_000;

/// The same command, in a process whose allocations fail beyond so many MiB, and that is ended if it is not quick.
fn capped(command: &Command, megabytes: usize) -> Command {
    let (command, mut capped) = (command.as_std(), Command::new("prlimit"));
    capped
        .args([format!("--data={}", megabytes << 20), format!("--cpu={SECONDS}")])
        .arg(command.get_program())
        .args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => capped.env(name, value),
            None => capped.env_remove(name),
        };
    }
    // Each thread's stack counts.
    capped.current_dir(command.get_current_dir().unwrap()).env("TOKIO_WORKER_THREADS", "2").kill_on_drop(true);
    capped
}

async fn quickly(checkout: &Checkout, line: &str, megabytes: usize) -> Ran {
    Ran::of(&mut capped(&checkout.command(line), megabytes)).await
}

#[tokio::test]
async fn a_file_past_its_limit_is_refused_whether_or_not_it_has_a_length() {
    let checkout = Checkout::sample();
    checkout.patch(CURE);
    File::create(checkout.path("huge")).unwrap().set_len(8 << 30).unwrap();
    // What has no length must be read up to the limit, which the cap then has to allow for.
    for (line, limit, read) in [
        ("dataset import d FILE --repo repo", "1 GiB", None),
        ("eval grade e --dataset d --predictions FILE", "1 GiB", None),
        ("eval import e FILE", "256 MiB", Some(2 * 256)),
        ("judge calibrate --ratings FILE", "16 MiB", Some(0)),
        ("judge --repo repo --patch FILE --issue issue.md", "10 MiB", Some(0)),
        ("fix --repo repo --issue FILE", "16 MiB", Some(0)),
        ("fix --repo repo --issue issue.md --agent FILE", "16 MiB", Some(0)),
        ("verify --repo repo --patch change.patch --config FILE", "16 MiB", Some(0)),
        ("eval compare a b --policy FILE", "16 MiB", Some(0)),
        ("metrics --settings FILE", "16 MiB", Some(0)),
    ] {
        quickly(&checkout, &line.replace("FILE", "huge"), MEGABYTES).await.complains_of(&["larger than", limit]);
        if let Some(read) = read {
            let endless = quickly(&checkout, &line.replace("FILE", "/dev/zero"), MEGABYTES + read).await;
            endless.complains_of(&["larger than", limit]);
        }
    }
    for patch in ["huge", "/dev/zero"] {
        let verdict = quickly(&checkout, &VERIFY.replace("change.patch", patch), MEGABYTES).await.json();
        assert_eq!(verdict["reasons"][0], "The patch is larger than the limit of 10 MiB.");
    }
}

#[tokio::test]
async fn deep_nesting_and_numbers_past_their_limits_are_refused() {
    let checkout = Checkout::sample();
    let deep = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
    let agent = "[model]\napi = 'anthropic'\nid = 'claude-sonnet-5-6'\n[limits]\nminutes = 1441";
    for (line, content, words) in [
        ("dataset import d file --repo repo", &deep[..], "recursion limit"),
        ("eval import e file", &deep, "recursion limit"),
        ("metrics --settings file", &format!("accounts = {deep}"), "correct line 1 of file"),
        ("metrics --settings file", &format!("{}a = 1", "a.".repeat(DEPTH)), "of file"),
        ("metrics --settings file", &format!("{} = 1", "a".repeat(1 << 20)), "unknown key `aaa"),
        ("eval compare a b --policy file", "\nrepeats = 101", "line 2 of file: `repeats` is at most 100"),
        ("fix --repo repo --issue issue.md --agent file", agent, "line 5 of file: `minutes`"),
    ] {
        checkout.write("file", content);
        let ran = quickly(&checkout, line, MEGABYTES).await;
        ran.complains_of(&[words]);
        assert!(ran.stderr.len() < 2000, "the complaint quotes the file");
    }
}

#[tokio::test]
async fn a_long_issue_is_cut_and_neither_the_judge_nor_the_verifier_takes_too_large_a_patch() {
    let checkout = Checkout::sample();
    let model =
        checkout.model("anthropic", vec![bash("yes $(seq 1000) | head -c 12M > numbers.txt"), say("Done.")], "").await;
    checkout.patch("seq 200000 > numbers.txt");
    let judge = "judge --repo repo --patch change.patch --issue issue.md --agent agent.toml --no-verify --json";
    let review = quickly(&checkout, judge, MEGABYTES).await.json();
    assert_eq!([&review["status"], &review["problem"]], ["unscored", "the judge reads diffs of up to 1600 kB"]);
    assert!(model.playback().requests.as_ref().unwrap().is_empty());

    checkout.write("issue.md", "A long story. ".repeat(1 << 20));
    let fixed = quickly(&checkout, FIX, 2 * MEGABYTES).await.json();
    assert_eq!(fixed["reasons"][0], "The patch is larger than the limit of 10 MiB.");
    let asked = model.playback().requests.as_ref().unwrap()[0].1["messages"].to_string();
    assert!((200_000..210_000).contains(&asked.len()) && asked.contains("bytes left out"), "{}", asked.len());
}

#[tokio::test]
async fn a_task_or_a_prediction_with_too_large_a_patch_costs_only_its_row() {
    let (checkout, patch) = (Checkout::sample(), "+".repeat(11 << 20));
    checkout.write_lines(
        "tasks.jsonl",
        &[checkout.record("a", json!({})), checkout.record("b", json!({ "patch": patch }))],
    );
    let run = async |line| quickly(&checkout, line, 2 * MEGABYTES).await.json();
    let tally = run("dataset import d tasks.jsonl --repo repo --json").await;
    assert!(
        tally["admitted"][0]["id"] == "a" && tally["refused"][0]["reason"].to_string().contains("10 MiB"),
        "{tally}"
    );
    checkout.write_lines("predictions.jsonl", &[json!({ "instance_id": "a", "model_patch": patch })]);
    let graded = run("eval grade e --dataset d --predictions predictions.jsonl --json").await;
    assert!(graded["results"][0]["outcome"] == "not_applied" && graded.to_string().contains("10 MiB"), "{graded}");
}

async fn serve_capped(stage: &mut Stage) -> Child {
    let mut server = capped(&stage.command("serve"), 2 * MEGABYTES).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    while stage.url.is_empty() {
        let line = log.next_line().await.unwrap().expect("the server starts");
        stage.url = line.split_once("listening on ").map(|(_, url)| url.into()).unwrap_or_default();
    }
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });
    stage.github.world().webhook_url = Some(format!("{}/webhook", stage.url));
    server
}

#[tokio::test]
async fn an_endless_or_deep_webhook_leaves_the_server_standing() {
    let mut stage = Stage::prepare(vec![], "main", &[]).await;
    let _server = serve_capped(&mut stage).await;
    let (mut answers, mut requests) = TcpStream::connect(&stage.url["http://".len()..]).await.unwrap().into_split();
    tokio::spawn(async move {
        let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
        let mut next = "POST /webhook HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n";
        while requests.write_all(next.as_bytes()).await.is_ok() {
            next = &chunk;
        }
    });
    let mut status = [0; 12];
    answers.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    for (id, body, status) in
        [("open", "[".repeat(DEPTH), 400), ("closed", "[".repeat(DEPTH) + &"]".repeat(DEPTH), 202)]
    {
        assert_eq!(stage.webhook(&client(), id, "issues", body).send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_bot_leaves_out_what_is_too_much_to_read_and_offers_no_diff_that_it_cannot_show() {
    let work = [vec![bash(&format!("{NEW_TEST}; seq 100000 > numbers.txt"))], honest_work()[1..].to_vec()].concat();
    let mut stage = Stage::prepare(work, "main", &[]).await;
    let _server = serve_capped(&mut stage).await;
    let image = |bytes: usize| [&b"GIF89a\x01\0\x01\0\0\0\0"[..], &vec![0; bytes]].concat();
    let mut body = String::new();
    for (number, bytes) in [30 << 20, 0, 0, 0, 0, 0, 0].into_iter().enumerate() {
        stage.github.world().attachments.insert(number.to_string(), image(bytes));
        let linked = stage.github.open_issue(NAME, "stranger", "Linked", &"Elsewhere. ".repeat(2000)).await;
        body += &format!("#{linked} ![]({}/user-attachments/{number}) ", stage.github.url());
    }
    stage.project(|project| {
        project.issue(1)["body"] = (body + &"長".repeat(60_000)).into();
        project.add_comment(1, "stranger", &"Wordy. ".repeat(9000));
        (0..80).for_each(|_| drop(project.add_comment(1, "stranger", "Me too.")));
    });
    stage.label().await;
    let status = stage.comment_saying("past the 500 kB that can be shown").await;
    assert!(status.contains("Left out:") && stage.pulls().is_empty(), "{status}");

    let asked = stage.requests()[0]["messages"].to_string();
    let times = |words: &str| asked.matches(words).count();
    assert!((30_000..=100_000 / "長".len()).contains(&times("長")) && times("Me too.") == 60, "{}", times("Me too."));
    assert!((3000..=5 * 8000 / "Elsewhere. ".len()).contains(&times("Elsewhere.")), "{}", times("Elsewhere."));
    assert!((4..=5).contains(&times("image/gif")) && asked.len() < 250_000);
}
