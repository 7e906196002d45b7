//! The library as the bot's jobs call it, on both databases.

use std::sync::Arc;

use agent_fix::{
    adapters::{git::Repo, github::RepositoryId, sandbox::bubblewrap::Bubblewrap, store::Store},
    base::config::Settings,
    pipeline::environment::Host,
    workflows::{
        dataset::{
            self, Dataset, IssueLookup, Location, Mining, Offer, Provenance, Resolution, Selection, State, Submission,
        },
        eval::{Experiment, Grader},
    },
};
use futures_util::FutureExt;

use crate::support::{CURE, Checkout, NEW_TEST, PROGRAM, postgres::Postgres};

#[tokio::test]
async fn on_sqlite() {
    tokio::spawn(a_reverted_fix_becomes_a_task(None)).await.unwrap();
}

#[tokio::test]
async fn on_postgres() {
    let server = Postgres::start().await;
    tokio::spawn(a_reverted_fix_becomes_a_task(Some(server.url.clone()))).await.unwrap();
}

async fn a_reverted_fix_becomes_a_task(database: Option<String>) {
    let (checkout, mut settings) = (Checkout::sample(), Settings::default());
    (settings.data, settings.database_url) = (checkout.path("data"), database.map(Into::into));
    let store = Store::open(&settings).await.unwrap();
    let host = Host::with(Arc::new(Bubblewrap::with_program(&settings, PROGRAM.into()).unwrap()), &settings).unwrap();
    let (base, bad, good) =
        (checkout.head(), checkout.diff("sed -i 's/total = 0/total = 3600/' durations.py"), checkout.diff(CURE));
    checkout.shell(&format!(
        "{CURE}; {NEW_TEST}; git commit -qam 'Fixes #7'; git clone -q --bare . ../data/mirrors/42.git"
    ));
    let (repo, tip) = Repo::borrow(&checkout.path("repo"), "HEAD").await.unwrap();

    let repository = RepositoryId { id: 42, name: "example/durations".into(), installation: 1 };
    let proposal = |id: &str, known_bad: &str| Offer {
        id: id.into(),
        repository: repository.clone(),
        statement: "1h30m is read as 30 minutes".into(),
        base: base.clone(),
        reference: tip.clone(),
        completes: None,
        known_bad: Some(known_bad.into()),
        provenance: Provenance::Reverted,
        date: jiff::Timestamp::now(),
        related: "example/durations#7".into(),
    };
    let dataset = Dataset::new(&store, &settings, "outcomes").unwrap();
    for (id, known_bad) in
        [("reverted", &bad), ("reverted", &good), ("weak", &good), ("stale", &bad.replace("durations", "gone"))]
    {
        dataset.propose(proposal(id, known_bad)).await.unwrap();
    }
    assert!(dataset.version(&Selection::default()).await.unwrap().members.is_empty());
    for _ in 0..2 {
        assert_eq!(dataset.validate_candidate(&host, &repo, "reverted").await.unwrap().state, State::Admitted);
    }
    let weak = dataset.validate_candidate(&host, &repo, "weak").await.unwrap();
    assert!(weak.state == State::Refused && weak.reason.contains("known to be bad"), "{weak:?}");
    assert_eq!(dataset.validate(&host, None, false).await.unwrap().admitted.len(), 2, "from the mirror");

    let issues: &IssueLookup = &|number| async move { Ok(Some(format!("The text of issue {number}"))) }.boxed();
    let mining = Mining::new(&repo, &tip, &repository.name, Location::GitHub(repository.clone()), 5);
    dataset.mine(&host, &Mining { issues: Some(issues), ..mining }).await.unwrap();
    let version = dataset.version(&Selection::default()).await.unwrap();
    let [mined, reverted, _] = &version.members[..] else { panic!("{:?}", version.members) };
    assert_eq!(dataset.task(mined).await.unwrap().statement, "The text of issue 7");
    assert_eq!((mined.split, mined.kin.len()), (reverted.split, 2));

    let task = dataset.task(reverted).await.unwrap();
    assert_eq!(dataset::grade(&host, &repo, &task, &Submission::patch(bad)).await.outcome, Resolution::Unresolved);
    let grader = Grader { store: &store, host: &host, dataset: &dataset, repo: None };
    let rows = grader.ledger(&version.members[1..2], 2, |task, _| Submission::reference(task)).await.unwrap();
    let experiment = Experiment {
        name: "e".into(),
        dataset: dataset.name.clone(),
        version: version.name,
        repeats: 2,
        ..Experiment::default()
    };
    experiment.record(&store, &rows).await.unwrap();
    experiment.record(&store, &rows[1..]).await.unwrap();
    let (_, stored) = Experiment::load(&store, "e").await.unwrap().unwrap();
    let stored: Vec<_> = stored.iter().map(|row| (&row.task_hash, row.repeat, row.grading.outcome)).collect();
    assert_eq!(stored, [(&reverted.hash, 2, Resolution::Resolved)]);
}
