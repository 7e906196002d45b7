//! What people do on the stand-in. Each action sends the webhooks that GitHub would.
//!
//! `by` is `maintainer`, `triager`, `ghost`, a bot (`Copilot`, or a name that ends in `[bot]`), or any stranger.

use serde_json::{Value, json};

use super::{
    Hub, Project, StandIn,
    activity::actor,
    world::{Turn, user},
};

impl StandIn {
    pub async fn open_issue(&self, repository: &str, by: &str, title: &str, body: &str) -> i64 {
        let number = self.world().project(repository).next_number();
        let at = self.world().project(repository).now();
        let issue = json!({ "number": number, "title": title, "body": body, "state": "open", "user": user(by), "labels": [], "created_at": at });
        self.world().project(repository).issues.insert(number, issue);
        self.hub.tell_of_issue(repository, number, by, json!({ "action": "opened" })).await;
        number
    }

    pub async fn edit_issue(&self, repository: &str, number: i64, by: &str, title: &str, body: &str) {
        {
            let mut world = self.world();
            let project = world.project(repository);
            let (old, at) = (project.issue(number).clone(), project.now());
            let renamed = json!({ "__typename": "RenamedTitleEvent", "createdAt": at, "actor": actor(&user(by)), "previousTitle": old["title"] });
            project.events.extend((old["title"] != title).then_some((number, renamed)));
            project.revise(number, &old, by, body);
            (project.issue(number)["title"], project.issue(number)["body"]) = (title.into(), body.into());
        }
        self.hub.tell_of_issue(repository, number, by, json!({ "action": "edited" })).await;
    }

    pub fn edit_comment(&self, repository: &str, id: i64, by: &str, body: &str) {
        let mut world = self.world();
        let project = world.project(repository);
        let (on, comment) =
            project.comments.iter_mut().find(|(_, comment)| comment["id"] == id).expect("the comment exists");
        let (on, old) = (*on, comment.clone());
        comment["body"] = body.into();
        project.revise(id, &old, by, body);
        project.touch(on);
    }

    pub async fn label(&self, repository: &str, number: i64, label: &str, by: &str) {
        self.relabel(repository, number, label, by, "labeled").await;
    }

    pub async fn unlabel(&self, repository: &str, number: i64, label: &str) {
        self.relabel(repository, number, label, "maintainer", "unlabeled").await;
    }

    async fn relabel(&self, repository: &str, number: i64, label: &str, by: &str, action: &str) {
        let label = json!({ "name": label });
        if let Some(labels) = self.world().project(repository).issue(number)["labels"].as_array_mut() {
            labels.retain(|old| *old != label);
            labels.extend((action == "labeled").then(|| label.clone()));
        }
        if action == "labeled" {
            let mut world = self.world();
            let project = world.project(repository);
            let (id, at) = (format!("LE_{}", project.next_id()), project.now());
            let event = json!({ "__typename": "LabeledEvent", "id": id, "createdAt": at, "actor": actor(&user(by)), "label": label });
            project.events.push((number, event));
        }
        self.hub.tell_of_issue(repository, number, by, json!({ "action": action, "label": label })).await;
    }

    /// An issue, or a pull request without merging it.
    pub async fn close(&self, repository: &str, number: i64) {
        self.hub.set_closed(repository, number, true, None).await;
    }

    pub async fn reopen(&self, repository: &str, number: i64) {
        self.hub.set_closed(repository, number, false, None).await;
    }

    /// Returns the comment's id.
    pub async fn comment(&self, repository: &str, number: i64, by: &str, body: &str) -> i64 {
        self.hub.comment(repository, number, by, body).await["id"].as_i64().unwrap_or_default()
    }

    /// `state` is as in `CHANGES_REQUESTED`, and each of `lines` is a path, a line and a comment. Returns their threads.
    pub async fn review(
        &self,
        repository: &str,
        number: i64,
        by: &str,
        state: &str,
        body: &str,
        lines: &[(&str, u64, &str)],
    ) -> Vec<i64> {
        let lines: Vec<_> =
            lines.iter().map(|(path, line, body)| json!({ "path": path, "line": line, "body": body })).collect();
        let mut review = self.world().project(repository).add_review(number, by, state, body, &lines);
        let mut comments = self.world().project(repository).pull(number).line_comments.clone();
        comments.retain(|comment| comment["pull_request_review_id"] == review["id"]);
        review["state"] = state.to_lowercase().into();
        self.hub
            .tell_of_pull(
                "pull_request_review",
                repository,
                number,
                by,
                json!({ "action": "submitted", "review": review }),
            )
            .await;
        for comment in &comments {
            let payload = json!({ "action": "created", "comment": comment });
            self.hub.tell_of_pull("pull_request_review_comment", repository, number, by, payload).await;
        }
        comments.iter().filter_map(|comment| comment["id"].as_i64()).collect()
    }

    /// Runs a pull request's workflow again, to this end.
    pub async fn rerun(&self, repository: &str, number: i64, conclusion: &str) {
        let pull = self.world().project(repository).pull(number).clone();
        self.hub.end_run(repository, &pull, None, conclusion).await;
    }

    /// With a new owner, it comes under that owner's installation, and its tokens die.
    pub async fn rename(&self, repository: &str, to: &str) {
        let is_transfer = repository.split('/').next() != to.split('/').next();
        {
            let mut world = self.world();
            let mut project = world.projects.remove(repository).expect("the repository exists");
            project.former_names.push(std::mem::replace(&mut project.name, to.into()));
            project.founded_as.take_if(|_| is_transfer);
            project.installation = project.installation.map(|installation| installation + i64::from(is_transfer));
            world.projects.insert(to.into(), project);
            world.tokens.retain(|_, _| !is_transfer);
        }
        let action = if is_transfer { "transferred" } else { "renamed" };
        self.hub.deliver("repository", to, "maintainer", json!({ "action": action })).await;
    }

    pub async fn uninstall(&self, repository: &str) {
        let installation = self.world().project(repository).installation.take().unwrap_or_default();
        self.world().revoke_tokens();
        self.hub.send("installation_repositories", installation, "maintainer", json!({ "action": "removed" })).await;
    }
}

impl Project {
    /// The first edit also records the text as it was first written.
    fn revise(&mut self, id: i64, old: &Value, by: &str, body: &str) {
        let revision = |at, by, text| json!({ "editedAt": at, "deletedAt": null, "diff": text, "editor": actor(by) });
        let (editor, now) = (user(by), json!(self.now()));
        let first = || vec![revision(&old["created_at"], &old["user"], old["body"].as_str())];
        self.revisions.entry(id).or_insert_with(first).push(revision(&now, &editor, Some(body)));
    }
}

impl Hub {
    pub(super) async fn comment(&self, repository: &str, number: i64, by: &str, body: &str) -> Value {
        let comment = self.world().project(repository).add_comment(number, by, body);
        let issue = self.world().project(repository).topic(number);
        self.deliver(
            "issue_comment",
            repository,
            by,
            json!({ "action": "created", "issue": issue, "comment": comment }),
        )
        .await;
        comment
    }

    pub(super) async fn set_closed(&self, repository: &str, number: i64, is_closed: bool, by_pull: Option<i64>) {
        let at = self.world().project(repository).now();
        let payload = json!({ "action": if is_closed { "closed" } else { "reopened" } });
        if self.world().project(repository).pulls.contains_key(&number) {
            self.world().project(repository).pull(number).closed = is_closed;
            self.world().project(repository).pull(number).ended_at = at;
            self.tell_of_pull("pull_request", repository, number, "maintainer", payload).await;
        } else {
            self.world().project(repository).issue(number)["state"] = if is_closed { "closed" } else { "open" }.into();
            self.world().project(repository).timeline.push(Turn { issue: number, at, is_closed, by_pull });
            self.tell_of_issue(repository, number, "maintainer", payload).await;
        }
    }

    async fn tell_of_issue(&self, repository: &str, number: i64, by: &str, mut payload: Value) {
        self.world().project(repository).touch(number);
        payload["issue"] = self.world().project(repository).issue(number).clone();
        self.deliver("issues", repository, by, payload).await;
    }

    pub(super) async fn tell_of_pull(&self, event: &str, repository: &str, number: i64, by: &str, mut payload: Value) {
        self.world().project(repository).touch(number);
        payload["pull_request"] = self.world().project(repository).pull_json(number, self.url());
        self.deliver(event, repository, by, payload).await;
    }
}
