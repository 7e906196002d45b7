//! What a step and a fresh sandbox cost on each kind. Under `make bench-engines` that is all of them.

use agent_fix::adapters::sandbox::{Command, Image};

use crate::{RUNS, milliseconds, report, support::engines::Engine};

const FILL: &str = "for n in $(seq 100); do mkdir $n; head -c 1000000 /dev/urandom | split -b 10000 - $n/; done";

pub async fn run() {
    let engines = [Engine::Bubblewrap, Engine::Docker, Engine::Gvisor, Engine::Podman, Engine::Kubernetes];
    for engine in &engines[..if std::env::var_os("ENGINES").is_some() { engines.len() } else { 1 }] {
        let (backend, _folder) = engine.backend("");
        let image = Image { name: "localhost/tools:1".into(), checkouts: vec![] };
        let backend = backend.on_image(&image).await.unwrap().unwrap_or(backend);

        let mut sandbox = backend.start(None).await.unwrap();
        let file = vec![b'x'; 1 << 20];
        for (what, line, input, runs) in
            [("a step", "echo step", &[][..], 200), ("writing 1 MiB", "cat >file", &file, 20)]
        {
            let step = async || {
                let run = async {
                    sandbox.run_with(&Command::shell(line), &mut &input[..]).await.unwrap().or_fail().unwrap()
                };
                milliseconds(run).await
            };
            report(&format!("{engine:?}, {what}"), "ms", runs, step).await;
        }
        drop(sandbox);

        for (what, fill) in [("nothing", "true"), ("10,000 files, 100 MB", FILL)] {
            let mut origin = backend.start(None).await.unwrap();
            origin.run(&Command::shell(fill)).await.unwrap().or_fail().unwrap();
            let snapshot = origin.snapshot(None).await.unwrap();
            let start = async || {
                let first_step =
                    async { backend.start(Some(&snapshot)).await?.run(&Command::shell("true")).await?.or_fail() };
                milliseconds(async { first_step.await.unwrap() }).await
            };
            report(&format!("{engine:?}, a fresh sandbox with {what}"), "ms", RUNS, start).await;
        }
    }
}
