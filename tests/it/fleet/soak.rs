//! Steady load leaves nothing behind.

use std::{fs, time::Instant};

use agent_fix::adapters::sandbox::disk_usage;
use futures_util::future::join_all;

use crate::support::fleet::{Member, Ticket, pause, stage_for};

const MINUTES: u64 = 10;
/// In each round every repository gets one Fix.
const SECONDS_A_ROUND: f64 = 10.0;

/// Taken while no job runs.
#[derive(Debug)]
struct Footprint {
    memory_kilobytes: u64,
    descriptors: usize,
    threads: usize,
    children: usize,
    /// All but the database, which grows until retention takes from it.
    disk_kilobytes: u64,
    #[expect(dead_code, reason = "it is only printed")]
    database_kilobytes: u64,
}

impl Footprint {
    fn of(member: &Member) -> Self {
        let process = format!("/proc/{}", member.pid());
        let list = |folder: &str| fs::read_dir(format!("{process}/{folder}")).unwrap().flatten();
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        let is_child = |entry: &fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("status"));
            status.is_ok_and(|status| status.contains(&format!("\nPPid:\t{}\n", member.pid())))
        };
        let folders = fs::read_dir(member.path("data")).unwrap().flatten().map(|entry| entry.path());
        let caches: u64 = folders.map(|folder| disk_usage(&folder, |_| true)).sum();
        Self {
            memory_kilobytes: memory.trim_end_matches("kB").trim().parse().unwrap(),
            descriptors: list("fd").count(),
            threads: list("task").count(),
            children: fs::read_dir("/proc").unwrap().flatten().filter(is_child).count(),
            disk_kilobytes: (caches + disk_usage(&member.path("tmp"), |_| true)) / 1024,
            database_kilobytes: (disk_usage(&member.path("data"), |_| true) - caches) / 1024,
        }
    }
}

#[tokio::test]
#[ignore = "takes ten minutes"]
async fn ten_minutes_of_fixes() {
    let (mut stage, names) = stage_for(3, "").await;
    stage.env.push(("AGENT_FIX_RECONCILE_SECONDS", "30".into()));
    let server = Member::spawn(&stage, "serve");
    server.receive_from(&mut stage).await;
    let (started, mut fixes, mut footprints) = (Instant::now(), 0, vec![]);
    for minute in 1..=MINUTES {
        while started.elapsed().as_secs() < minute * 60 {
            let one_fix = async |name: &String| {
                let ticket = Ticket::label(&stage, name, "").await;
                ticket.until_it_rests(&stage).await;
                ticket.close_pulls(&stage).await;
            };
            tokio::join!(join_all(names.iter().map(one_fix)), pause(SECONDS_A_ROUND));
            assert_eq!(server.get("/metrics").await.0, 200);
            fixes += names.len();
        }
        // The quietest of a few looks, since a reconcile or a sandbox's removal may be under way.
        let mut looks = vec![];
        for _ in 0..5 {
            pause(0.5).await;
            looks.push(Footprint::of(&server));
        }
        let footprint =
            looks.into_iter().min_by_key(|look| (look.children, look.disk_kilobytes, look.descriptors)).unwrap();
        eprintln!("minute {minute}, {fixes} Fixes: {footprint:?}");
        footprints.push(footprint);
    }
    let (warm, last) = (&footprints[1], footprints.last().unwrap());
    assert!(
        last.memory_kilobytes < warm.memory_kilobytes * 5 / 4 && last.disk_kilobytes < warm.disk_kilobytes * 11 / 10
    );
    assert!(last.descriptors <= warm.descriptors + 5 && last.threads <= warm.threads + 5 && last.children == 0);
}
