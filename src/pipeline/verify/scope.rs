//! Which projects a patch can affect. Pure.

use crate::base::config::Project;

/// For each project, whether it holds a changed path or depends on one that does. A change that no tested
/// project holds could matter to all of them.
pub fn affected<'a>(projects: &[Project], changed: impl Iterator<Item = &'a str>) -> Vec<bool> {
    let mut affected = vec![false; projects.len()];
    for path in changed {
        let holds =
            |project: &Project| project.contains(path) && (project.test.is_some() || !project.folder.is_empty());
        let is_shared = !projects.iter().any(holds) && !super::inspect::is_prose(path);
        affected.iter_mut().zip(projects).for_each(|(is, project)| *is |= is_shared || project.contains(path));
    }
    let needs_affected = |affected: &[bool], project: &Project| {
        projects.iter().zip(affected).any(|(other, is)| *is && project.depends_on.contains(&other.folder))
    };
    while let Some(next) =
        (0..projects.len()).find(|&next| !affected[next] && needs_affected(&affected, &projects[next]))
    {
        affected[next] = true;
    }
    affected
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependents_follow_and_shared_files_affect_all() {
        let project = |folder: &str, needs: &[&str]| Project {
            folder: folder.into(),
            depends_on: needs.iter().map(|folder| folder.to_string()).collect(),
            test: Some("t".into()),
            ..Project::default()
        };
        let projects =
            [project("app", &["api"]), project("api", &["core"]), project("core", &[]), project("core2", &[])];
        assert_eq!(affected(&projects, ["core/a.js", "README.md"].into_iter()), [true, true, true, false]);
        assert_eq!(affected(&projects, ["app/a.js"].into_iter()), [true, false, false, false]);
        assert_eq!(affected(&projects, ["tsconfig.json"].into_iter()), [true; 4]);
    }
}
