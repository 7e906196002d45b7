//! Labeled issues pass through two servers and four workers while all that they stand on fails at random.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use agent_fix::{
    adapters::store::Cap,
    base::Usd,
    entry::demo::model::{Mishap, Reply},
};
use futures_util::{StreamExt, stream};
use rustix::process::Signal;

use crate::support::{
    bash,
    fleet::{Member, Ticket, pause, stage_for},
    postgres::Postgres,
    server::Stage,
};

const USD_PER_FIX: f64 = 0.2;
/// The cue for an agent that spends until it is stopped.
const ENDLESS: &str = "Leave no stone unturned.";
const OPEN_AT_ONCE: usize = 40;
/// Time is told in calls to GitHub, so that a slow machine meets no more faults than a fast one.
const CALLS_A_TICK: usize = 40;
const KINDS_OF_BLOW: usize = 5;
const LAST_ISSUES: Duration = Duration::from_secs(300);

struct Plan {
    issues: usize,
    /// Of those, how many are for the endless agent. They share one more repository, whose budget cannot cover them.
    endless: usize,
    repositories: usize,
    usd_per_repository_day: f64,
    lease_seconds: u32,
    reconcile_seconds: u32,
    /// From one blow to the next, which kills, stops or pauses a process or crashes PostgreSQL.
    calls_a_blow: usize,
    /// After this no more issues are labeled, and those so far are judged.
    deadline: Duration,
}

#[tokio::test]
async fn a_dozen_issues() {
    run(Plan {
        issues: 12,
        endless: 4,
        repositories: 4,
        usd_per_repository_day: 0.45,
        lease_seconds: 3,
        reconcile_seconds: 2,
        calls_a_blow: 40,
        deadline: Duration::from_secs(240),
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes many minutes"]
async fn a_thousand_issues() {
    run(Plan {
        issues: 1000,
        endless: 40,
        repositories: 8,
        usd_per_repository_day: 5.0,
        lease_seconds: 15,
        reconcile_seconds: 30,
        calls_a_blow: 600,
        deadline: Duration::from_secs(
            60 * std::env::var("FAULT_MINUTES").map_or(60, |minutes| minutes.parse().unwrap()),
        ),
    })
    .await;
}

async fn run(plan: Plan) {
    let (mut postgres, started) = (Postgres::start().await, Instant::now());
    let (mut stage, names) = stage_for(plan.repositories + 1, &postgres.url).await;
    stage.env.extend([
        ("AGENT_FIX_LEASE_SECONDS", plan.lease_seconds.to_string()),
        ("AGENT_FIX_RECONCILE_SECONDS", plan.reconcile_seconds.to_string()),
        ("AGENT_FIX_USD_PER_FIX", USD_PER_FIX.to_string()),
        ("AGENT_FIX_USD_PER_REPOSITORY_DAY", plan.usd_per_repository_day.to_string()),
    ]);
    let bills = prepare_model(&stage);
    let mut members =
        ["serve", "serve", "worker", "worker", "worker", "worker"].map(|role| Member::spawn(&stage, role));
    for member in &members {
        member.ready().await;
    }
    members[0].receive_from(&mut stage).await;

    let (stage, tickets, tally) = (&stage, RefCell::new(BTreeMap::new()), &Tally::default());
    let is_endless = |place: usize| place % (plan.issues / plan.endless) == 1;
    let repository = |place: usize| &names[if is_endless(place) { 0 } else { 1 + place % plan.repositories }];
    let (ended, ticks, is_calm, is_over) = (Cell::new(0), Cell::new(0), Cell::new(false), Cell::new(false));
    let goes_on = || started.elapsed() < plan.deadline;
    let struck = Cell::new(0);
    let one_issue = async |place: usize| {
        // However fast the machine, every kind of blow finds work under way.
        while struck.get() < place * KINDS_OF_BLOW / plan.issues {
            pause(0.05).await;
        }
        let body = format!("Ticket-{place}. {}", if is_endless(place) { ENDLESS } else { "" });
        let ticket = Ticket::label(stage, repository(place), &body).await;
        tickets.borrow_mut().insert(place, ticket.clone());
        let endings = ["is waiting for a maintainer", "No pull request was opened", "Too little is left"];
        while !endings.iter().any(|words| ticket.is_told(stage, words)) {
            pause(0.5).await;
        }
        ticket.close_pulls(stage).await;
        ended.set(ended.get() + 1);
        if ended.get() % 25 == 0 {
            eprintln!("{} issues after {} s", ended.get(), started.elapsed().as_secs());
        }
    };
    let people = async {
        stream::iter((0..plan.issues).take_while(|_| goes_on())).for_each_concurrent(OPEN_AT_ONCE, one_issue).await;
        is_over.set(true);
    };
    let blows = async {
        let mut random = fastrand::Rng::with_seed(1);
        while !is_over.get() {
            tend(&mut members, ticks.get(), stage, tally).await;
            let blows = struck.get();
            // The last issues end in peace.
            is_calm.set(blows >= KINDS_OF_BLOW && (ended.get() + OPEN_AT_ONCE >= plan.issues || !goes_on()));
            if !is_calm.get() && ticks.get() * CALLS_A_TICK >= (blows + 1) * plan.calls_a_blow {
                let member = random.usize(..members.len());
                strike(blows, &mut members[member], &mut postgres, &plan, tally).await;
                struck.set(blows + 1);
            }
            pause(0.25).await;
        }
        is_calm.set(true);
    };
    let everything = async { tokio::join!(people, blows, weather(stage, &ticks, &is_calm, tally)) };
    let is_in_time = tokio::time::timeout(plan.deadline + LAST_ISSUES, everything).await.is_ok();
    members.iter().for_each(|member| tally.read(&member.log()));
    eprintln!(
        "{} of {} issues ended in {} s: {:#?}",
        ended.get(),
        plan.issues,
        started.elapsed().as_secs(),
        tally.0.borrow()
    );

    let (tickets, mut endings) = (tickets.into_inner(), BTreeMap::<_, usize>::new());
    let mut amiss = vec![];
    for (place, ticket) in &tickets {
        let (pulls, comments) = (ticket.pulls(stage).len(), ticket.comments(stage));
        let budget = ["could not pay for another step", "Too little is left"]
            .into_iter()
            .find(|words| ticket.is_told(stage, words));
        *endings.entry((pulls, comments.len(), budget)).or_default() += 1;
        if (pulls, budget.is_some()) != if is_endless(*place) { (0, true) } else { (1, false) } {
            amiss.push((ticket, pulls, comments));
        }
    }
    eprintln!("issues by pull requests, comments and budget: {endings:#?}");
    assert!(is_in_time && amiss.is_empty(), "{amiss:#?}");

    // By the model's own count, and not by ours.
    let store = stage.store().await;
    let bills = bills.lock().unwrap().clone();
    let dearest = bills.iter().filter_map(|(place, usd)| place.and(Some(*usd))).max().unwrap();
    let endless: Usd = bills.iter().filter(|(place, _)| place.is_some_and(is_endless)).map(|(_, usd)| *usd).sum();
    let (billed, counted) = (bills.values().copied().sum::<Usd>(), store.spent(&Cap::daily(Usd::ZERO)).await.unwrap());
    eprintln!("the dearest Fix {dearest}, the dearest repository {endless}; billed {billed}, counted {counted}");
    assert!(dearest <= USD_PER_FIX.into() && endless <= plan.usd_per_repository_day.into() && billed <= counted);
    assert!(endless > (plan.usd_per_repository_day / 4.0).into(), "the budgets were never near");
    assert_eq!((tickets.len(), tally.0.borrow()["panicked"]), (plan.issues, 0));
}

/// Returns what it will have billed for each ticket. A call that names none is the judge's second.
fn prepare_model(stage: &Stage) -> Arc<Mutex<BTreeMap<Option<usize>, Usd>>> {
    stage.write("agent.toml", &(stage.model.agent_file("anthropic") + "max_output_tokens = 1024"));
    let wordy = |step| Reply { text: "Hmm. ".repeat(700), ..bash(&format!("echo {step}")) };
    let (mut playback, bills) = (stage.model.playback(), Arc::<Mutex<BTreeMap<_, Usd>>>::default());
    playback.recording.agent_on.push((ENDLESS.into(), (0..100).map(wordy).collect()));
    let ledger = bills.clone();
    playback.meter = Some(Box::new(move |request, cost| {
        let place = request.split_once("Ticket-").and_then(|(_, rest)| rest.split_once('.')?.0.parse().ok());
        let mut ledger = ledger.lock().unwrap();
        let bill = ledger.entry(place).or_default();
        *bill = *bill + cost;
    }));
    bills
}

#[derive(Default)]
struct Tally(RefCell<BTreeMap<&'static str, usize>>);

impl Tally {
    fn add(&self, what: &'static str, count: usize) {
        *self.0.borrow_mut().entry(what).or_default() += count;
    }

    fn read(&self, log: &str) {
        for words in
            ["resuming after step", "passed to another worker", "result was not stored", " failed: ", "panicked"]
        {
            self.add(words, log.matches(words).count());
        }
    }
}

async fn strike(blow: usize, member: &mut Member, postgres: &mut Postgres, plan: &Plan, tally: &Tally) {
    match blow % KINDS_OF_BLOW {
        0 | 3 => {
            tally.read(&member.restart().await);
            tally.add("kills", 1);
        }
        1 => {
            member.signal(Signal::STOP);
            pause(f64::from(plan.lease_seconds) + 1.0).await;
            member.signal(Signal::CONT);
            tally.add("pauses past the lease", 1);
        }
        2 => {
            postgres.crash().await;
            pause(0.5).await;
            postgres.recover().await;
            tally.add("PostgreSQL restarts", 1);
        }
        _ => {
            member.signal(Signal::TERM);
            tally.add("requests to stop", 1);
        }
    }
}

/// As a supervisor and a load balancer would: starts what has exited, and sends webhooks to each server in turn.
async fn tend(members: &mut [Member], turn: usize, stage: &Stage, tally: &Tally) {
    for member in members.iter_mut() {
        if member.child.try_wait().unwrap().is_some() {
            tally.read(&member.restart().await);
        }
    }
    stage.github.world().webhook_url = members[turn % 2].url().map(|url| url + "/webhook");
}

/// GitHub and the model fail now and then. A quarter of the time, webhooks go astray and calls fail after taking effect.
async fn weather(stage: &Stage, ticks: &Cell<usize>, is_calm: &Cell<bool>, tally: &Tally) {
    let mut random = fastrand::Rng::with_seed(2);
    for tick in (0..).take_while(|_| !is_calm.get()) {
        {
            let (mut world, mut playback) = (stage.github.world(), stage.model.playback());
            world.traffic.clear();
            ticks.set(tick);
            world.mischief = (tick % 4 == 0).then(|| random.fork());
            if world.refusals.is_empty() {
                let wait = || vec![("retry-after", "1".to_owned())];
                let refusals = [
                    (500, vec![], "Server Error"),
                    (403, wait(), "A secondary rate limit"),
                    (429, wait(), "Slow down"),
                ];
                world.refusals.push_back(refusals[tick % 3].clone());
                tally.add("GitHub's errors and rate limits", 1);
            }
            if playback.mishaps.is_empty() && tick % 2 == 1 {
                let error = |status, retry_after| Mishap::Error { status, retry_after, body: "Not now" };
                playback
                    .mishaps
                    .push_back([Mishap::CutStream, error(429, Some("1")), error(529, None)][tick / 2 % 3].clone());
                tally.add("the model's errors, rate limits and cut streams", 1);
            }
        }
        while stage.github.world().traffic.len() < CALLS_A_TICK && !is_calm.get() {
            pause(0.05).await;
        }
    }
    stage.github.world().mischief = None;
}
