//! An issue with its comments, the issues that it links to, and their images.

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use regex::Regex;

use super::voices::Voices;
use crate::{
    adapters::github::{App, Issue, Post, RepositoryId, visible},
    base::{Image, text},
    workflows::bot::command::Command,
};

const ISSUE_BYTES: usize = 100_000;
const COMMENT_BYTES: usize = 8_000;
const ALL_COMMENTS_BYTES: usize = 50_000;
const MAX_COMMENTS: usize = 60;
const MAX_LINKED: usize = 5;
const MAX_IMAGES: usize = 5;

pub struct Discussion {
    pub text: String,
    pub images: Vec<Image>,
    /// In phrases such as "12 comments".
    pub left_out: Vec<String>,
}

pub async fn gather(app: &App, repository: &RepositoryId, issue: &Issue, voices: &mut Voices) -> Result<Discussion> {
    let github = app.repository(repository);
    let (current, comments) = tokio::try_join!(github.topic(issue.number), github.comments(issue.number))?;
    let (comments, comments_left_out) = choose(comments);
    let bodies = || [&issue.body].into_iter().chain(comments.iter().map(|comment| &comment.body)).flatten();
    let numbers = linked(&repository.name, issue.number, bodies());
    let linked = try_join_all(numbers.iter().take(MAX_LINKED).map(|number| github.topic(*number))).await?;
    let linked: Vec<_> = linked.into_iter().flatten().map(|topic| topic.issue).collect();
    let authors =
        linked.iter().chain([issue]).map(|issue| &issue.user).chain(comments.iter().map(|comment| &comment.user));
    voices.look_up(&github, authors.cloned().collect()).await?;

    // GitHub renders only the present text, whose images need not be those that were labeled.
    let (as_labeled, html) = current.map_or((true, None), |topic| (topic.issue.body == issue.body, topic.body_html));
    let in_issue = app.images_in(&html.unwrap_or_default()).into_iter().map(|url| url.filter(|_| as_labeled));
    let in_comments =
        comments.iter().flat_map(|comment| app.images_in(comment.body_html.as_deref().unwrap_or_default()));
    let urls: Vec<_> = in_issue.chain(in_comments).collect();
    let downloads: Vec<_> = urls.iter().flatten().take(MAX_IMAGES).map(|url| app.download(url)).collect();
    let images: Vec<_> = join_all(downloads).await.into_iter().flatten().collect();

    let images_left_out = urls.len() - images.len();
    let counts = [
        (comments_left_out, "comment"),
        (numbers.len().saturating_sub(MAX_LINKED), "linked issue"),
        (images_left_out, "image"),
    ];
    let left_out: Vec<_> =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(count, noun)).collect();

    let mut posts =
        vec![voices.quote("issue", issue.user.as_ref(), Some(&issue.title), issue.body.as_deref(), ISSUE_BYTES)];
    for Post { user, body, .. } in &comments {
        posts.push(voices.quote("comment", user.as_ref(), None, body.as_deref(), COMMENT_BYTES));
    }
    for Issue { number, title, body, user } in &linked {
        posts.push(voices.quote(
            &format!("linked issue #{number}"),
            user.as_ref(),
            Some(title),
            body.as_deref(),
            COMMENT_BYTES,
        ));
    }
    posts.extend((!left_out.is_empty()).then(|| format!("[Left out: {}.]", left_out.join(", "))));
    Ok(Discussion { text: posts.join("\n\n"), images, left_out })
}

/// What fits, in order, and how many did not. The project's own people come first, and then the newest.
fn choose(mut comments: Vec<Post>) -> (Vec<Post>, usize) {
    let is_command = |comment: &Post| comment.body.as_deref().and_then(Command::parse).is_some();
    comments.retain(|comment| comment.is_a_persons() && !is_command(comment));
    let is_insider = |comment: &Post| matches!(&comment.author_association[..], "OWNER" | "MEMBER" | "COLLABORATOR");
    comments.sort_by_key(|comment| (!is_insider(comment), -comment.id));
    let (all, mut bytes) = (comments.len(), 0);
    comments.truncate(MAX_COMMENTS);
    comments.retain(|comment| {
        bytes += comment.body.as_ref().map_or(0, String::len).min(COMMENT_BYTES);
        bytes <= ALL_COMMENTS_BYTES
    });
    comments.sort_by_key(|comment| comment.id);
    let left_out = all - comments.len();
    (comments, left_out)
}

/// The other issues of this repository that are named in prose, in order.
fn linked<'a>(repository: &str, own: i64, bodies: impl Iterator<Item = &'a String>) -> Vec<i64> {
    let name = regex::escape(repository);
    let pattern = format!(
        r"(?is)```.*?```|`[^`]*`|(?:^|[\s(])(?:#|GH-|{name}#|https?://[^/\s]+/{name}/(?:issues|pull)/)([0-9]{{1,9}})\b"
    );
    let (reference, mut numbers) = (Regex::new(&pattern).expect("a valid pattern"), vec![]);
    for body in bodies {
        for number in
            reference.captures_iter(&visible::read(body).text).filter_map(|found| found.get(1)?.as_str().parse().ok())
        {
            if number != own && !numbers.contains(&number) {
                numbers.push(number);
            }
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_repositorys_issues_in_plain_sight_are_linked() {
        let body =
            "#1, (#2) o/r#3 x/y#4 https://github.com/o/r/issues/5 <!-- #6 --> ` #7` #2\n```\n #8 frame\n```".to_owned();
        assert_eq!(linked("o/r", 1, [&body].into_iter()), [2, 3, 5]);
    }
}
