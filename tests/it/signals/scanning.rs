//! The command's edges, and the library that scans many changes at once.

use agent_fix::{
    adapters::{git::Repo, store::changes::SignalKind},
    workflows::signals::{Landed, Pull, WINDOW, scan},
};

use super::Story;

#[tokio::test]
async fn the_command_prints_plain_text_and_names_what_is_wrong() {
    let story = Story::new(
        r#"quantities; save ours Count; git checkout -qb aside; save aside Aside; git checkout -q main
        sed -i 's/item.quantity/item.count/' cart.py; save f "$(printf 'Fix \033[2Jit')"
        git clone -q --depth 1 "file://$PWD" ../shallow; git config uploadpack.allowFilter true
        git clone -q --bare --filter=blob:none "file://$PWD" ../partial; echo unsaved > cart.py"#,
    );
    let scan = async |arguments: &str| story.0.run(&format!("signals scan --repo {arguments}")).await;
    let line = format!(
        "2023-11-14  follow_up       {}  it edits the change's lines at cart.py:4, and its message says: Fix [2Jit\n",
        &story.id("f")[..12]
    );
    assert_eq!(scan("repo --commit ours").await.stdout, line);
    assert_eq!(scan("repo --commit ours --tip aside").await.stdout, "No revert, reland or follow-up fix was found.\n");
    assert_eq!(story.tells("HEAD").await, "");
    assert_eq!(story.tells("start").await, "");

    scan("data --commit ours").await.complains_of(&["not a git repository"]);
    scan("repo --commit nothing").await.complains_of(&["no commit `nothing`"]);
    scan("repo --commit aside").await.complains_of(&["not a change in the history of `HEAD`", "--tip"]);
    scan("repo --commit f..ours").await.complains_of(&["no run of commits"]);
    scan("shallow --commit HEAD").await.complains_of(&["shallow"]);
    scan("partial --commit ours").await.complains_of(&["partial"]);
    assert_eq!(story.0.shell("git status --short"), " M cart.py\n");
}

#[tokio::test]
async fn a_pull_request_is_located_and_known_by_its_number_title_and_head() {
    let story = Story::new(
        "other 1; save base Same; quantities; save a Count; rates; save b Same; discounts; save squash 'Carts (#7)'
        save r1 'Reverts O/R#7'; save r2 'Reverts fork/r#8'; save r3 'This reverts commit abcdef0123.'
        save r4 'Revert \"Rates (#9)\"'",
    );
    let (repo, tip) = Repo::borrow(&story.0.path("repo"), "HEAD").await.unwrap();
    for (commit, subjects, base) in [
        ("b", &["Count", "Became empty", "Same"][..], "base"),
        ("b", &["Same"], "a"),
        ("b", &[], "a"),
        ("squash", &["Count", "Same"], "b"),
    ] {
        let subjects: Vec<_> = subjects.iter().map(|subject| subject.to_string()).collect();
        assert_eq!(Landed::locate(&repo, &story.id(commit), &subjects).await.unwrap().base, Some(story.id(base)));
    }

    let pull = |number, title: &str, head: &str| Landed {
        commit: story.id("a"),
        base: None,
        pull: Some(Pull { repository: "o/r".into(), number, title: title.into(), head: head.into() }),
    };
    let gone = Landed { commit: "1".repeat(40), ..Landed::default() };
    let changes = [pull(7, "", ""), pull(8, "", ""), gone, pull(1, "", "abcdef0123456"), pull(9, "Rates", "")];
    let found = scan(&repo, &tip, &changes, WINDOW).await.unwrap();
    let commits: Vec<_> =
        found.iter().map(|found| Some(found.as_ref()?.iter().map(|one| one.commit.clone()).collect())).collect();
    assert_eq!(
        commits,
        [Some(vec![story.id("r1")]), Some(vec![]), None, Some(vec![story.id("r3")]), Some(vec![story.id("r4")])]
    );
    assert_eq!(scan(&repo, &tip, &[], WINDOW).await.unwrap(), []);
}

/// Each change writes one line. Then lines are shifted, files renamed, and some changes reverted or fixed.
#[tokio::test]
async fn many_changes_share_a_walk_and_each_gets_its_own_signals() {
    const CHANGES: usize = 24;
    let mut random = fastrand::Rng::with_seed(5);
    let mut script = format!(
        "for n in $(seq 0 {CHANGES}); do seq -f \"pad_${{n}}_%g()\" 4; echo \"value_$n = old\"; done > all; split -l 40 --additional-suffix=.py all part_; rm all; save files Files\n"
    );
    for change in 0..CHANGES {
        script += &format!("sed -i 's/value_{change} = old/value_{change} = new/' part_*; save c{change} Change\n");
    }
    let mut order = Vec::from_iter(0..CHANGES);
    random.shuffle(&mut order);
    let mut expected = vec![vec![]; CHANGES];
    for change in order {
        let noise =
            ["sed -i '1i header()' part_*", "for file in part_*; do git mv $file ${file%.py}x.py; done", "other 2"];
        let fates = [("old", Some(SignalKind::Revert)), ("better", Some(SignalKind::FollowUp)), ("new", None)];
        let ((value, kind), noise) = (random.choice(fates).unwrap(), random.choice(noise).unwrap());
        let work = format!("sed -i 's/value_{change} = new/value_{change} = {value}/' part_*; save e{change} 'Fix it'");
        let work =
            if random.bool() { format!("git checkout -qb b{change}; {work}; merge b{change} m{change}") } else { work };
        script += &format!("{noise}; save n{change} Noise; {work}\n");
        expected[change].extend(kind);
    }
    let story = Story::new(&script);
    let (repo, tip) = Repo::borrow(&story.0.path("repo"), "HEAD").await.unwrap();
    let changes: Vec<_> =
        (0..CHANGES).map(|change| Landed { commit: story.id(&format!("c{change}")), ..Landed::default() }).collect();
    let together = scan(&repo, &tip, &changes, WINDOW).await.unwrap();
    for (change, found) in together.into_iter().enumerate() {
        assert_eq!(Vec::from_iter(found.iter().flatten().map(|one| one.kind)), expected[change], "change {change}");
        assert_eq!(scan(&repo, &tip, &changes[change..=change], WINDOW).await.unwrap(), [found]);
    }
}
