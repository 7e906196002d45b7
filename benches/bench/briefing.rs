//! Building the agent's first request, in repositories whose every file is code.

use std::sync::Arc;

use agent_fix::{
    adapters::{git::Repo, sandbox::bubblewrap::Bubblewrap},
    base::config::Settings,
    pipeline::{agent::Briefing, attempt::Pipeline, environment::Host, verify::Verifier},
};

use crate::{
    RUNS, milliseconds, report,
    support::{Checkout, PROGRAM},
};

const WORDS: [&str; 12] =
    ["parse", "total", "order", "cache", "retry", "render", "token", "stream", "header", "limit", "queue", "unit"];

pub async fn run() {
    for files in [500, 50_000] {
        let (checkout, mut random) = (Checkout::sample(), fastrand::Rng::with_seed(1));
        let mut name = || format!("{}_{}{}", WORDS[random.usize(..12)], WORDS[random.usize(..12)], random.u8(..));
        for number in 0..files {
            let function =
                |[own, a, b]: [String; 3]| format!("def {own}(text):\n    {a} = {b}(text)\n    return {a} + 1\n\n\n");
            let content: String = (0..50).map(|_| function([name(), name(), name()])).collect();
            checkout.write(&format!("repo/packages/{}/{}.py", number % 500, name() + &number.to_string()), content);
        }
        checkout.write("repo/.github/agent-fix.toml", format!("test = '{}'", crate::TEST));
        checkout.shell("git add -A; git -c gc.auto=0 commit -qm more; git repack -adq --window=0");

        let mut settings = Settings::default();
        settings.data = checkout.path("data");
        let host =
            Host::with(Arc::new(Bubblewrap::with_program(&settings, PROGRAM.into()).unwrap()), &settings).unwrap();
        let (repo, base) = Repo::borrow(&checkout.path("repo"), "HEAD").await.unwrap();
        let warm = Pipeline { host, settings }.prepare(&repo, &base, None).await.unwrap();
        let verifier = Verifier::new(&repo, &warm);
        verifier.check_base().await.unwrap();
        let briefing = Briefing::of("`parse` in durations.py returns the wrong total for 1h30m".into());
        report(&format!("the first request, with its sandbox, {} files", files + 5), "ms", RUNS, async || {
            milliseconds(async {
                let mut workspace = warm.open(&repo, &base).await.unwrap();
                let prompt = briefing.prompt(&mut workspace, &verifier, 200_000).await.unwrap();
                assert!(prompt.contains("total = int(amount)"), "{prompt}");
            })
            .await
        })
        .await;
    }
}
