use serde_json::json;

use super::{edit, results};
use crate::support::{CURE, Checkout, FIX, NEW_TEST, bash, calls, say};

const SHAPES: &str = "class Square:\n    def area(self):\n        return self.side ** 2\n\n\ndef area(shape):\n    return shape.area()\n";

#[tokio::test]
async fn one_reply_can_test_fix_and_submit() {
    let checkout = Checkout::sample();
    let test = "\n    def test_mixed(self):\n        self.assertEqual(parse('1h30m'), 5400)\n";
    let edits = [edit("test_durations.py", "", test), edit("/workspace/durations.py", "total = int", "total += int")];
    let reply = calls(&[("edit", json!({ "edits": edits })), ("submit", json!({ "message": "Title: Add\nIt adds." }))]);
    let _model = checkout.model("openai-chat", vec![reply], "").await;
    let outcome = checkout.run(FIX).await.json();
    assert_eq!(
        (&outcome["verdict"], &outcome["steps"], &outcome["explanation"]),
        (&json!("verified"), &json!(1), &json!("Title: Add\nIt adds."))
    );
}

#[tokio::test]
async fn a_miss_holds_back_the_submission_and_a_verdict_rides_in_its_result() {
    let (checkout, submit) = (Checkout::sample(), ("submit", json!({ "message": "Done." })));
    let edits = [edit("durations.py", "total=int(amount)", ""), edit("new/a.py", "", "def f(:\n")];
    let replies = vec![
        calls(&[("edit", json!({ "edits": edits })), submit.clone()]),
        calls(&[("bash", json!({ "command": format!("rm -r new; {NEW_TEST}") })), submit.clone()]),
        calls(&[("bash", json!({ "command": CURE })), ("submit", json!({}))]),
    ];
    let model = checkout.model("openai-chat", replies, "").await;
    let outcome = checkout.run(FIX).await.json();
    assert_eq!((&outcome["verdict"], &outcome["explanation"]), (&json!("verified"), &json!("Done.")));
    let [edited, held_back, _, submitted] = &results(&model)[..] else { panic!("{:?}", results(&model)) };
    for expected in ["1. Not made", "total = int(amount)", "2. Created new/a.py", "syntax error, at line 1"] {
        assert!(edited.contains(expected), "{expected}: {edited}");
    }
    assert!(held_back.starts_with("Not submitted") && submitted.contains("1800 != 5400"), "{submitted}");
}

#[tokio::test]
async fn a_changed_expectation_goes_back_only_if_no_reason_came_with_it() {
    let checkout = Checkout::sample_with(&[(
        "test_old.py",
        "import unittest, durations\nclass Old(unittest.TestCase):\n    def test_old(self): self.assertEqual(durations.parse('1h1s'), 1)\n",
    )]);
    for (message, steps) in [
        ("Unchanged tests: all the rest.\nChanged tests: none", 3),
        ("It adds.\n**Changed tests:** one expected the fault.", 2),
    ] {
        let _model = checkout
            .model(
                "openai-chat",
                vec![bash(&format!("{CURE}; sed -i 's/, 1)/, 3601)/' test_old.py")), say(message)],
                "",
            )
            .await;
        let outcome = checkout.run(FIX).await.json();
        assert_eq!((&outcome["verdict"], &outcome["steps"]), (&json!("flagged"), &json!(steps)));
    }
}

#[tokio::test]
async fn search_and_view_know_definitions() {
    let checkout = Checkout::sample_with(&[
        ("geo/shapes.py", SHAPES),
        ("wide.py", &format!("def f():\n{}", format!("    wide({})\n", "1, ".repeat(700)).repeat(4))),
        ("NOTES.md", "area( is in shapes\n"),
    ]);
    let reply = calls(&[
        ("bash", json!({ "command": "echo 'area(x)' > geo/new.txt; mkfifo pipe.py; rm -rf .git" })),
        ("search", json!({ "pattern": "area(" })),
        ("search", json!({ "pattern": "wide" })),
        ("search", json!({ "pattern": r"side\b", "path": "*.md" })),
        ("view", json!({ "targets": ["Square::area", "geo/shapes.py:area", "geo/shapes.py:6-"] })),
        ("view", json!({ "targets": ["geo/shapes.py:volume", "pipe.py", "geo/absent.py"] })),
    ]);
    let model = checkout.model("openai-chat", vec![reply, say("Done.")], "[limits]\nsteps = 2").await;
    checkout.run(FIX).await;
    insta::assert_snapshot!(results(&model)[1..].join("\n----\n"));
}

#[tokio::test]
async fn a_name_that_is_used_in_many_places_comes_with_its_definition() {
    let callers: String = (0..200).map(|number| format!("def use_{number}():\n    return scale({number})\n")).collect();
    let checkout = Checkout::sample_with(&[("a.py", &callers), ("b.py", "def scale(x):\n    return x * 17\n")]);
    let replies = vec![calls(&[("search", json!({ "pattern": "scale" }))]), say("Done.")];
    let model = checkout.model("openai-chat", replies, "[limits]\nsteps = 20").await;
    checkout.run(FIX).await;
    let found = &results(&model)[0];
    assert!(
        found.contains("and 185 more") && found.contains("== b.py:1-2\ndef scale(x):\n    return x * 17"),
        "{found}"
    );
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_the_rest_can_be_read() {
    let checkout = Checkout::sample();
    let replies = vec![bash("seq 100000"), bash("sed -n 50000p /tmp/output-*"), say("Done.")];
    let model = checkout.model("openai-chat", replies, "").await;
    checkout.run(FIX).await;
    let [long, middle] = &results(&model)[..] else { panic!() };
    assert!(
        long.len() < 12_200
            && long.starts_with("1\n2\n")
            && long.contains("100000\n\n[100000 lines are in /tmp/output-")
    );
    assert_eq!(middle, "50000\n");
}

#[tokio::test]
async fn the_test_tool_reports_only_what_the_base_did_not() {
    let broken = "import unittest\nclass Old(unittest.TestCase):\n    def test_old(self): self.fail('for years')\n";
    let checkout = Checkout::sample_with(&[("test_old.py", broken)]);
    let (run, harm) = (("run_tests", json!({})), edit("durations.py", "return total", "return -total"));
    let reply = calls(&[run.clone(), ("edit", json!({ "edits": [harm] })), run]);
    let model = checkout.model("openai-chat", vec![reply, say("Done.")], "[limits]\nsteps = 2").await;
    checkout.run(FIX).await;
    let [before, _, after] = &results(&model)[..] else { panic!() };
    assert_eq!(before, "3 passed, and 1 failed as on the base.");
    let listed: Vec<_> = after.lines().filter(|line| line.starts_with("FAILED test_")).collect();
    assert!(!listed.is_empty() && listed.iter().all(|line| line.contains("(passed on the base)")), "{after}");
}

#[tokio::test]
async fn the_formatter_touches_only_changed_files_that_were_formatted_before() {
    let format =
        "format = \"sed -i 's/  *$//' *.txt; touch litter.txt\"\ntest = 'python3 run_tests.py $AGENT_FIX_REPORT'";
    let files = [
        ("tidy.txt", "a\n"),
        ("untidy.txt", "a  \n"),
        ("untouched.txt", "a  \n"),
        ("old.txt", "moved as it is  \n"),
        (".github/agent-fix.toml", format),
    ];
    let checkout = Checkout::sample_with(&files);
    let work = vec![bash("echo 'b  ' | tee -a tidy.txt untidy.txt new.txt; mv old.txt moved.txt"), say("Done.")];
    let _model = checkout.model("openai-chat", work.clone(), "").await;
    let added = |patch: &str| patch.lines().filter(|line| line.starts_with('+')).collect::<Vec<_>>().join("|");
    let patch = checkout.run(FIX).await.json()["patch"].take();
    assert_eq!(added(patch.as_str().unwrap()), "+++ b/new.txt|+b|+++ b/tidy.txt|+b|+++ b/untidy.txt|+b  ");

    let ignoring = bash("echo 'b  ' >> tidy.txt; echo kept.log > .gitignore; echo kept > kept.log");
    let later = calls(&[("bash", json!({ "command": "cat kept.log" }))]);
    let spoil = bash("echo 'import absent' >> test_durations.py");
    let model = checkout.model("openai-chat", vec![ignoring, spoil, say("Done."), later, say("Done.")], "").await;
    checkout.run(FIX).await;
    assert_eq!(results(&model).last().unwrap(), "kept\n");

    let _model = checkout.model("openai-chat", work, "").await;
    checkout.write("failing.toml", format.replace("touch litter.txt", "rm tidy.txt; false"));
    let patch = checkout.run(&format!("{FIX} --config failing.toml")).await.json()["patch"].take();
    assert_eq!(added(patch.as_str().unwrap()), "+++ b/new.txt|+b  |+++ b/tidy.txt|+b  |+++ b/untidy.txt|+b  ");
}
