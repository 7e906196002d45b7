use agent_fix::{
    adapters::{git::Repo, store::changes::SignalKind},
    workflows::signals::{Landed, Survival, survival},
};
use jiff::Timestamp;

use super::Story;

#[tokio::test]
async fn only_peoples_edits_count_against_our_patch() {
    let ours =
        r"git checkout -qb work; quantities; rates; printf '\0' > logo.png; save ours Carts; git checkout -q main";
    let newer = "sed -i '1i import os' cart.py; other 5; save base Other";
    let squash = "git checkout -q main; git merge -q --squash work; save landed Carts";
    let edit = |script| format!("git checkout -q work; {script}; save edit Edit; {squash}");
    for (script, kept, is_untouched) in [
        (squash.into(), 5, true),
        (format!("{newer}; git cherry-pick ours; git tag landed"), 5, true),
        (format!("{newer}; git checkout -q work; git merge -q main -m Update; merge work landed"), 5, true),
        (format!("git mv cart.py basket.py; save base Move; {squash}"), 5, true),
        (format!("rates; save base Rates; {squash}"), 5, true),
        (edit("sed -i s/PER_KILO/RATE/ cart.py"), 4, false),
        (edit("other 1"), 5, false),
        (edit("chmod +x cart.py"), 5, false),
        (edit("sed -i '4{h;d};5G' cart.py"), 5, false),
        (edit(r"git checkout start cart.py; printf '\0\0' > logo.png"), 0, false),
    ] {
        let story = Story::new(&format!("{ours}; {script}"));
        let (repo, commit) = Repo::borrow(&story.0.path("repo"), "landed").await.unwrap();
        let landed = Landed { commit, ..Landed::default() };
        let survived = survival(&repo, &story.id("start"), &story.id("ours"), &landed).await.unwrap();
        assert_eq!(survived, Survival { ours: 5, kept, is_untouched }, "{script}");

        let signal = survived.signal(&landed.commit, Timestamp::UNIX_EPOCH);
        let edited = (SignalKind::MergedWithEdits, Some(kept as f64 / 5.0));
        assert_eq!((signal.kind, signal.share), if is_untouched { (SignalKind::Merged, None) } else { edited });
        assert!(survival(&repo, &story.id("start"), &"1".repeat(40), &landed).await.is_err());
    }
}
