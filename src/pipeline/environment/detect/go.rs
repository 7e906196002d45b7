use super::{Folder, Language, Project, on_changed_files};

pub const LANGUAGE: Language = Language {
    markers: &["go.mod"],
    settings: &["go.work"],
    locks: &["go.sum"],
    covers_subfolders: false,
    detect,
    programs: &["go"],
    image: |images| &images.go,
    image_rank: 1,
};

fn detect(folder: &Folder) -> Vec<Project> {
    let mut lint = vec!["go vet ./...".to_owned()];
    if folder.workflows.commands.iter().any(|(_, line)| line.contains("gofmt") || line.contains("go fmt")) {
        lint.push("! gofmt -l . | grep .".into());
    }
    if folder.files().any(|file| file.starts_with(".golangci.")) {
        lint.push("golangci-lint run".into());
    }
    let test = "set -o pipefail; go test -json -count=1 ${AGENT_FIX_TESTS:-./...} | tee $AGENT_FIX_REPORT";
    vec![Project {
        // The second command only fills the build cache.
        setup: vec!["go mod download".into(), "go test -run='^$' ./... >/dev/null; go vet ./... || true".into()],
        test: folder.files().any(|file| file.ends_with("_test.go")).then(|| test.into()),
        lint,
        format: vec![on_changed_files("go", "gofmt -w")],
        ..folder.project()
    }]
}
