use super::requests;
use crate::support::{Checkout, FIX, say};

async fn first_message(checkout: &Checkout, more_settings: &str) -> String {
    let model =
        checkout.model("openai-chat", vec![say("Done.")], &format!("{more_settings}\n[limits]\nsteps = 1")).await;
    checkout.run(FIX).await;
    requests(&model)[0]["messages"][1]["content"].as_str().unwrap().into()
}

/// Many functions that differ only in their number, so that nothing but a trace or a name can pick one.
fn functions(name: &str) -> String {
    (0..400).map(|number| format!("def {name}{number}(rows):\n    return rows[{number}]\n\n\n")).collect()
}

#[tokio::test]
async fn the_first_request_holds_what_the_issue_points_to() {
    let broken = "import unittest\nclass Old(unittest.TestCase):\n    def test_old(self): self.fail()\n";
    let (traced, named) = (functions("pick"), functions("take"));
    let checkout = Checkout::sample_with(&[
        ("shop/cart.py", &traced),
        ("shop/stock.py", &named),
        ("shop/utils.py", "def unrelated():\n    pass\n"),
        ("test_old.py", broken),
        ("AGENTS.md", "Prefer early returns."),
        ("CLAUDE.md", "@AGENTS.md"),
        ("shop/AGENTS.md", "Prices are in cents."),
    ]);
    checkout.write(
        "issue.md",
        "Crash after `take321`\n\n  File \"C:\\venv\\site-packages\\shop\\cart.py\", line 802\n  File \"/venv/requests/utils.py\", line 2\nIndexError",
    );
    let message = first_message(&checkout, "").await;
    for expected in [
        "def pick200(rows)",
        "def take321(rows)",
        "3 pass; 1 fail already, and do not count: test_old.Old::test_old",
        "Lint: python3 -W error",
        "shop/stock.py shop/utils.py",
        "Prefer early returns.",
        "Prices are in cents.",
    ] {
        assert!(message.contains(expected), "{expected}: {message}");
    }
    assert!(!message.contains("unrelated") && !message.contains("pick100") && message.len() < 3_000, "{message}");
}

#[tokio::test]
async fn the_first_request_keeps_to_its_budget_however_much_matches() {
    let (code, guide) = (functions("pick"), "A long rule.\n".repeat(20_000));
    let paths: Vec<_> = (0..300).map(|number| format!("folder{number}/pick.py")).collect();
    let files: Vec<_> =
        paths.iter().map(|path| (&path[..], &code[..2_000])).chain([("AGENTS.md", &guide[..])]).collect();
    let checkout = Checkout::sample_with(&files);
    checkout.write("issue.md", "It returns the wrong `rows`");
    let (usual, small) =
        (first_message(&checkout, "").await.len(), first_message(&checkout, "context_tokens = 8000").await.len());
    assert!((5_000..18_000).contains(&usual) && small < 4_500, "{usual} and {small}");
}
