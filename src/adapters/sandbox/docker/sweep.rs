//! Clears the engine of what crashes have left, and of the warm environments that are past the budget.
//!
//! A running container needs none of this: it ends with its worker's stream.

use anyhow::Result;
use bollard::models::{ContainerSummaryStateEnum as State, ImageSummary};

use super::{BASES, PRIVATE, WARM, engine::Engine};

/// A younger image may be about to get the container that holds it.
const IMAGE_GRACE_SECONDS: i64 = 60;
/// A younger container may be about to start, or be on its way to becoming a base.
const CONTAINER_GRACE_SECONDS: i64 = 600;
const BASE_SECONDS: i64 = 24 * 3600;

pub async fn run(engine: &Engine, budget_bytes: u64) {
    let swept: Result<()> = async {
        let (now, mut in_use) = (jiff::Timestamp::now().as_second(), vec![]);
        for container in engine.own_containers().await? {
            let is_old = container.created.is_some_and(|created| now - created > CONTAINER_GRACE_SECONDS);
            match (container.state, container.id) {
                (Some(State::EXITED | State::DEAD), Some(id)) => engine.remove_container(&id).await,
                (Some(State::CREATED), Some(id)) if is_old => engine.remove_container(&id).await,
                _ => in_use.extend(container.image_id),
            }
        }
        for image in surplus(&engine.own_images().await?, &in_use, budget_bytes, now) {
            engine.remove_image(image).await;
        }
        Ok(())
    }
    .await;
    swept.unwrap_or_else(|error| tracing::warn!("cannot clear the engine of old sandboxes: {error:#}"));
}

/// Of our images, newest first, those to remove.
fn surplus<'a>(images: &'a [ImageSummary], in_use: &[String], budget_bytes: u64, now: i64) -> Vec<&'a str> {
    let is_same = |one: &str, other: &str| one.trim_start_matches("sha256:") == other.trim_start_matches("sha256:");
    let (mut kept_bytes, mut surplus) = (0, vec![]);
    for image in images {
        let age = now - image.created;
        let is_free = age > IMAGE_GRACE_SECONDS
            && !in_use.iter().any(|id| is_same(id, &image.id))
            && !images.iter().any(|other| is_same(&other.parent_id, &image.id));
        let tag = image.repo_tags.first().filter(|tag| !tag.starts_with("<none>"));
        let is_wanted = match tag.and_then(|tag| tag.rsplit_once(':')) {
            // One without a tag lost it to a snapshot that was made at the same time.
            None | Some((PRIVATE, _)) => false,
            Some((BASES, _)) => age < BASE_SECONDS,
            Some((WARM, _)) => {
                let base = images.iter().find(|base| is_same(&base.id, &image.parent_id));
                let bytes = (image.size - base.map_or(0, |base| base.size)).max(0) as u64;
                let fits = kept_bytes + bytes <= budget_bytes;
                kept_bytes += if fits || !is_free { bytes } else { 0 };
                fits
            }
            Some(_) => true,
        };
        surplus.extend((is_free && !is_wanted).then(|| &tag.unwrap_or(&image.id)[..]));
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_unused_and_past_the_budget_goes_and_nothing_else() {
        let image = |id: &str, repository: &str, age: i64, size| ImageSummary {
            id: format!("sha256:{id}"),
            repo_tags: Vec::from_iter((!repository.is_empty()).then(|| format!("{repository}:{id}"))),
            parent_id: if repository == BASES { String::new() } else { "base".into() },
            created: -age,
            size,
            ..ImageSummary::default()
        };
        let images = [
            image("fresh", PRIVATE, 5, 1010),
            image("held", PRIVATE, 100, 1010),
            image("left", PRIVATE, 100, 1010),
            image("untagged", "", 100, 1010),
            image("new", WARM, 200, 1060),
            image("large", WARM, 300, 1060),
            image("small", WARM, 400, 1040),
            image("busy", WARM, 500, 1500),
            image("kept-by-someone", "their/copy", 600, 1500),
            image("young", BASES, 700, 1000),
            image("base", BASES, 2 * BASE_SECONDS, 1000),
            image("childless", BASES, 2 * BASE_SECONDS, 1000),
        ];
        let gone = surplus(&images, &["sha256:held".into(), "busy".into()], 100, 0);
        let gone: Vec<_> = gone.iter().filter_map(|name| name.rsplit(':').next()).collect();
        assert_eq!(gone, ["left", "untagged", "large", "childless"]);
    }
}
