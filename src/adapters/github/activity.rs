//! What people have lately done on an issue or a pull request, told as the webhooks that GitHub would have sent.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Repository,
    pages::MAX_PAGES,
    standing::{Nodes, each},
};

pub struct Happening {
    /// The same however often it is found.
    pub id: String,
    /// As in `X-GitHub-Event`.
    pub kind: &'static str,
    pub at: Timestamp,
    pub payload: Value,
    /// False when the issue was edited since, and GitHub no longer tells how it read. The payload then has no text.
    pub has_its_text: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Topic {
    #[serde(rename = "__typename")]
    kind: String,
    title: String,
    #[serde(flatten)]
    words: Words,
    #[serde(default)]
    includes_created_edit: bool,
    user_content_edits: Option<History>,
    reviews: Option<Nodes<Review>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Words {
    body: String,
    last_edited_at: Option<Timestamp>,
    author: Option<Actor>,
    editor: Option<Actor>,
}

#[derive(Deserialize, PartialEq)]
struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct History {
    total_count: usize,
    nodes: Vec<Option<Revision>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    edited_at: Timestamp,
    deleted_at: Option<Timestamp>,
    diff: Option<String>,
    editor: Option<Actor>,
}

#[derive(Deserialize)]
#[serde(tag = "__typename", rename_all_fields = "camelCase")]
enum Item {
    IssueComment {
        created_at: Timestamp,
        #[serde(flatten)]
        post: Post,
    },
    LabeledEvent {
        id: String,
        created_at: Timestamp,
        actor: Option<Actor>,
        label: Value,
    },
    RenamedTitleEvent {
        created_at: Timestamp,
        actor: Option<Actor>,
        previous_title: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Post {
    full_database_id: String,
    #[serde(flatten)]
    words: Words,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    #[serde(flatten)]
    post: Post,
    /// Absent while it is pending.
    submitted_at: Option<Timestamp>,
    state: String,
    comments: Option<Nodes<Post>>,
}

/// When somebody did something.
#[derive(Clone, Copy)]
struct Deed<'a>(Timestamp, &'a Option<Actor>);

impl Repository<'_> {
    /// Oldest first.
    pub async fn activity(&self, number: i64, since: Timestamp) -> Result<Vec<Happening>> {
        // The schema does not say whether its `since` includes that very second.
        let earlier = format!("{:.0}", since - SignedDuration::from_secs(1));
        let (mut items, mut topic) = (vec![], Value::Null);
        for _ in 0..MAX_PAGES {
            let after = &topic["timelineItems"]["pageInfo"]["endCursor"];
            let variables = json!({ "number": number, "since": earlier, "after": after });
            topic =
                self.graphql(include_str!("queries/activity.graphql"), variables).await?["issueOrPullRequest"].take();
            items.extend(each(Option::<Nodes<Item>>::deserialize(&topic["timelineItems"])?));
            if topic["timelineItems"]["pageInfo"]["hasNextPage"] != true {
                break;
            }
        }
        // The text is the last page's, so no change to it can have come after the items.
        let mut found = Option::<Topic>::deserialize(topic)?.map_or(vec![], |topic| topic.happenings(number, &items));
        found.retain(|happening| happening.at >= since);
        found.sort_by_key(|happening| happening.at);
        let here = self.current().await?;
        for Happening { payload, .. } in &mut found {
            payload["repository"] = json!({ "id": here.id, "full_name": here.name });
            payload["installation"] = json!({ "id": here.installation });
        }
        Ok(found)
    }
}

impl Topic {
    fn happenings(mut self, number: i64, items: &[Item]) -> Vec<Happening> {
        let (reviews, mut found) = (each(self.reviews.take()), vec![]);
        let mut tell = |kind, id: &str, deed: Deed, mut payload: Value| {
            let (is_pull, user) = (self.kind == "PullRequest", user(&self.words.author));
            // Nothing is ever done with a pull request's own text.
            let body = if is_pull { Some(&self.words.body[..]) } else { self.body_at(deed) };
            payload["issue"] =
                json!({ "number": number, "title": self.title_at(deed, items), "body": body, "user": user });
            if is_pull {
                payload["issue"]["pull_request"] = json!({});
            }
            let id = format!("poll-{kind}-{id}");
            found.push(Happening { id, kind, at: deed.0, payload, has_its_text: body.is_some() });
        };
        for item in items {
            match item {
                Item::LabeledEvent { id, created_at, actor, label } if is_person(actor) => {
                    let payload = json!({ "action": "labeled", "label": label, "sender": user(actor) });
                    tell("issues", id, Deed(*created_at, actor), payload);
                }
                Item::IssueComment { created_at, post } if post.counts() => {
                    let payload = json!({ "action": "created", "comment": post.json() });
                    tell("issue_comment", &post.full_database_id, Deed(*created_at, &post.words.author), payload);
                }
                _ => {}
            }
        }
        for Review { post: review, submitted_at, state, comments } in reviews {
            let Some(deed) = submitted_at.map(|at| Deed(at, &review.words.author)) else { continue };
            if review.counts() {
                let mut payload = json!({ "action": "submitted", "review": review.json() });
                payload["review"]["state"] = state.into();
                tell("pull_request_review", &review.full_database_id, deed, payload);
            }
            for comment in each(comments).filter(Post::counts) {
                let mut payload = json!({ "action": "created", "comment": comment.json() });
                payload["comment"]["pull_request_review_id"] = review.json()["id"].take();
                tell("pull_request_review_comment", &comment.full_database_id, deed, payload);
            }
        }
        found
    }

    fn title_at<'a>(&'a self, deed: Deed, items: &'a [Item]) -> &'a str {
        let replaced = items.iter().find_map(|item| match item {
            Item::RenamedTitleEvent { created_at, actor, previous_title } => {
                (!Deed(*created_at, actor).precedes(deed)).then_some(previous_title)
            }
            _ => None,
        });
        replaced.unwrap_or(&self.title)
    }

    /// Nothing unless it is certain.
    fn body_at(&self, deed: Deed) -> Option<&str> {
        let Words { body, last_edited_at, editor, .. } = &self.words;
        let Some(last_edit) = last_edited_at.filter(|at| !Deed(*at, editor).precedes(deed)) else { return Some(body) };
        let history = self.user_content_edits.as_ref()?;
        let revisions: Vec<_> = history.nodes.iter().map(Option::as_ref).collect::<Option<_>>()?;
        // The schema calls `diff` a summary. Only the newest can show that it is the whole text, and that these are
        // the latest.
        revisions.iter().find(|newest| newest.edited_at >= last_edit && newest.diff.as_ref() == Some(body))?;
        let seen = revisions.iter().filter(|revision| Deed(revision.edited_at, &revision.editor).precedes(deed));
        // An issue can be opened and labeled within one second.
        let is_whole = self.includes_created_edit && history.total_count == revisions.len();
        let opened_at = revisions.iter().map(|revision| revision.edited_at).min().filter(|_| is_whole);
        let at = seen.map(|revision| revision.edited_at).max().or(opened_at)?;
        match revisions.into_iter().filter(|revision| revision.edited_at == at).collect::<Vec<_>>()[..] {
            [only] if only.deleted_at.is_none() => only.diff.as_deref(),
            _ => None,
        }
    }
}

impl Deed<'_> {
    /// GitHub's times are whole seconds. Within one, people can be taken to know only of their own deeds.
    fn precedes(self, other: Deed) -> bool {
        self.0 < other.0 || self.0 == other.0 && self.1 == other.1
    }
}

impl Post {
    /// Other people and Apps can edit a comment, and their words must not pass for its author's.
    fn counts(&self) -> bool {
        let Words { author, editor, last_edited_at, .. } = &self.words;
        is_person(author) && (last_edited_at.is_none() || editor == author)
    }

    fn json(&self) -> Value {
        let id = self.full_database_id.parse::<i64>().ok();
        json!({ "id": id, "user": user(&self.words.author), "body": self.words.body })
    }
}

fn is_person(actor: &Option<Actor>) -> bool {
    actor.as_ref().is_some_and(|actor| actor.kind != "Bot")
}

fn user(actor: &Option<Actor>) -> Option<Value> {
    let Actor { kind, login } = actor.as_ref()?;
    Some(json!({ "login": login, "type": kind }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn who(login: &str) -> Value {
        json!({ "__typename": "User", "login": login })
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// What a writer labeled at second 10, of an issue with these revisions, newest first.
    fn labeled(revisions: &[(i64, &str, &str)], change: fn(&mut Value)) -> Option<String> {
        let node = |(second, by, text): &(i64, &str, &str)| json!({ "editedAt": at(*second), "editor": who(by), "diff": text });
        let (second, by, body) = revisions[0];
        let history = json!({ "totalCount": revisions.len(), "nodes": Vec::from_iter(revisions.iter().map(node)) });
        let mut topic = json!({ "__typename": "Issue", "title": "", "body": body, "lastEditedAt": at(second),
            "editor": who(by), "includesCreatedEdit": true, "userContentEdits": history });
        change(&mut topic);
        let writer = Deserialize::deserialize(who("writer")).unwrap();
        Topic::deserialize(topic).unwrap().body_at(Deed(at(10), &writer)).map(String::from)
    }

    #[test]
    fn the_labeled_text_is_the_last_that_the_writer_can_have_seen() {
        for revisions in [
            &[(9, "author", "seen"), (1, "author", "first")][..],
            &[(12, "author", "newest"), (11, "author", "later"), (5, "author", "seen"), (1, "author", "first")],
            &[(10, "author", "in the same second"), (1, "author", "seen")],
            &[(10, "writer", "seen"), (1, "author", "first")],
            &[(11, "author", "later"), (10, "author", "seen")],
        ] {
            assert_eq!(labeled(revisions, |_| {}).as_deref(), Some("seen"), "{revisions:?}");
        }
    }

    #[test]
    fn a_history_that_is_cut_deleted_tied_or_not_of_whole_texts_gives_no_text() {
        let edited = [(12, "author", "newest"), (5, "author", "seen"), (1, "author", "first")];
        assert_eq!(labeled(&edited, |topic| topic["userContentEdits"]["nodes"][1]["deletedAt"] = json!(at(13))), None);
        assert_eq!(labeled(&edited, |topic| topic["userContentEdits"]["nodes"][1] = Value::Null), None);
        assert_eq!(labeled(&edited, |topic| topic["userContentEdits"]["nodes"][0]["diff"] = "+new".into()), None);
        let later = [(12, "author", "newest"), (11, "author", "later")];
        assert_eq!(labeled(&later, |topic| topic["userContentEdits"]["totalCount"] = 21.into()), None);
        assert_eq!(labeled(&later, |topic| topic["includesCreatedEdit"] = false.into()), None);
        assert_eq!(labeled(&[(12, "author", "newest"), (5, "author", "a"), (5, "author", "b")], |_| {}), None);
    }
}
